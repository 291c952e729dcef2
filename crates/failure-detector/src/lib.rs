//! Judges from observations whether a job has failed.
