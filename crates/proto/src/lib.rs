//! Weir's protobuf messages and their conversion to core types.
