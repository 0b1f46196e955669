//! The small numbers of a PC sample, which stay packed as rocprofiler-sdk has them.

/// The names of the fields in a word, from its lowest bit, each with its width. A field without a
/// name is no part of the value.
#[derive(Clone, Copy, Debug)]
pub struct BitFields(&'static [(&'static str, u32)]);

impl BitFields {
    /// `rocprofiler_pc_sampling_hw_id_v0_t`.
    pub const HARDWARE_ID: Self = Self(&[
        ("chiplet", 6),
        ("wave_id", 7),
        ("simd_id", 2),
        ("pipe_id", 4),
        ("cu_or_wgp_id", 4),
        ("shader_array_id", 1),
        ("shader_engine_id", 5),
        ("workgroup_id", 7),
        ("vm_id", 6),
        ("queue_id", 4),
        ("microengine_id", 2),
    ]);

    /// `rocprofiler_pc_sampling_snapshot_v0_t`, but for the reason of a stall.
    pub const SNAPSHOT: Self = Self(&[
        ("", 5),
        ("arb_state_issue_valu", 1),
        ("arb_state_issue_matrix", 1),
        ("arb_state_issue_lds", 1),
        ("arb_state_issue_lds_direct", 1),
        ("arb_state_issue_scalar", 1),
        ("arb_state_issue_vmem_tex", 1),
        ("arb_state_issue_flat", 1),
        ("arb_state_issue_exp", 1),
        ("arb_state_issue_misc", 1),
        ("arb_state_issue_brmsg", 1),
        ("", 1),
        ("arb_state_stall_valu", 1),
        ("arb_state_stall_matrix", 1),
        ("arb_state_stall_lds", 1),
        ("arb_state_stall_lds_direct", 1),
        ("arb_state_stall_scalar", 1),
        ("arb_state_stall_vmem_tex", 1),
        ("arb_state_stall_flat", 1),
        ("arb_state_stall_exp", 1),
        ("arb_state_stall_misc", 1),
        ("arb_state_stall_brmsg", 1),
        ("", 1),
        ("dual_issue_valu", 1),
    ]);

    /// `rocprofiler_pc_sampling_memory_counters_t`.
    pub const MEMORY_COUNTERS: Self = Self(&[
        ("load_cnt", 6),
        ("store_cnt", 6),
        ("bvh_cnt", 3),
        ("sample_cnt", 6),
        ("ds_cnt", 6),
        ("km_cnt", 5),
    ]);

    /// Each field's name and value.
    pub fn unpack(self, word: u64) -> impl Iterator<Item = (&'static str, u64)> {
        self.places().map(move |(name, shift, mask)| (name, word >> shift & mask))
    }

    /// The word with these values, or `None` if not one is known.
    pub fn pack(self, value: impl Fn(&str) -> Option<u64>) -> Option<u64> {
        let known =
            self.places().filter_map(|(it, shift, mask)| Some((value(it)? & mask) << shift));
        known.reduce(|word, field| word | field)
    }

    /// Clears the bits that belong to no field.
    pub fn only(self, word: u64) -> u64 {
        self.places().fold(0, |kept, (_, shift, mask)| kept | word & mask << shift)
    }

    fn places(self) -> impl Iterator<Item = (&'static str, u32, u64)> {
        let all = self.0.iter().scan(0, |next, &(name, width)| {
            Some((name, std::mem::replace(next, *next + width), (1 << width) - 1))
        });
        all.filter(|(name, ..)| !name.is_empty())
    }
}
