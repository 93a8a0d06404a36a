"""Every numerical decision, and all n × n algebra, written once for both backends."""
