"""How JAX and the host's threads are run: settings, compile options and safe factorisations."""
