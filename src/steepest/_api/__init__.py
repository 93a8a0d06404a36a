"""One file for each public function or class. They validate, call and wrap."""
