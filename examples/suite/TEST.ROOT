# The example suite that `make demo` stresses.
requiredVersion=6+1
