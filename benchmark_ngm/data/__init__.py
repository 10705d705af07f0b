"""From files, downloads and generators to arrays in the one layout that solvers see."""
