"""The public fitting calls, their options, and the choice of device."""
