//! The file that describes a job.
