//! rocprofv3's tables. Each is a CSV file, and most are an array in its JSON too.

/// What the name of a set's JSON file ends in.
pub const JSON_ENDING: &str = "results.json";
/// What the name of a set's Perfetto file ends in.
pub const PERFETTO_ENDING: &str = "results.pftrace";
/// What the name of a set's rocpd database ends in.
pub const DATABASE_ENDING: &str = "results.db";

macro_rules! tables {
    ($($(#[$doc:meta])* $table:ident: $file:literal, $array:expr;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Table { $($(#[$doc])* $table),* }

        /// How many tables there are.
        pub const TABLES: usize = [$(Table::$table),*].len();

        impl Table {
            /// In the order that rocprofv3's JSON has them in.
            pub const ALL: [Self; TABLES] = [$(Self::$table),*];

            /// What its file's name ends in.
            pub fn csv_ending(self) -> &'static str {
                match self { $(Self::$table => concat!($file, ".csv")),* }
            }

            /// Its key in `buffer_records` or, for the counters, in `callback_records`.
            pub fn json_array(self) -> Option<&'static str> {
                match self { $(Self::$table => $array),* }
            }
        }
    };
}

tables! {
    Kernels: "kernel_trace", Some("kernel_dispatch");
    Hip: "hip_api_trace", Some("hip_api");
    Hsa: "hsa_api_trace", Some("hsa_api");
    Markers: "marker_api_trace", Some("marker_api");
    Rccl: "rccl_api_trace", Some("rccl_api");
    Copies: "memory_copy_trace", Some("memory_copy");
    Allocations: "memory_allocation_trace", Some("memory_allocation");
    Scratch: "scratch_memory_trace", Some("scratch_memory");
    Rocdecode: "rocdecode_api_trace", Some("rocdecode_api");
    Rocjpeg: "rocjpeg_api_trace", Some("rocjpeg_api");
    HostTrapSamples: "pc_sampling_host_trap", Some("pc_sample_host_trap");
    StochasticSamples: "pc_sampling_stochastic", Some("pc_sample_stochastic");
    /// Our own: the calls of libraries that rocprofv3 has no file for.
    OtherCalls: "other_api_trace", Some("other_api");
    Counters: "counter_collection", Some("counter_collection");
    Agents: "agent_info", None;
    /// Our own: what is known to be missing.
    Losses: "lost_records", None;
    /// Our own, with the same columns. It is there until a live run has written all its files.
    Unfinished: "unfinished", None;
}
