//! RCCL's functions.
