"""What a user could call in place of steepest. A peer imports its library only to run."""
