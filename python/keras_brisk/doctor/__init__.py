"""Where the time of `fit` goes, why, and what to change. docs/doctor.md is the manual."""
