//! RCCL's calls.
