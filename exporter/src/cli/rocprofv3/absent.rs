//! rocprofv3's options that rocspan does not have, each with what to use instead.

use anyhow::ensure;

const ROCPROFV3: &str = "record with rocprofv3, and give its files to `rocspan export`";
const ROCM_PATH: &str = "set ROCM_PATH to the ROCm whose rocprofiler-sdk is to be used";
const RANK: &str = "set RANK and WORLD_SIZE";

/// Their names, the value with which a switch asks for nothing, and the advice.
const ABSENT: [(&str, Option<bool>, &str); 19] = [
    (
        "hsa-image-trace hsa-finalizer-trace rocdecode-trace rocjpeg-trace ompt-trace",
        OFF,
        ROCPROFV3,
    ),
    (
        "kfd-trace kfd-page-migration-trace kfd-page-mapping-trace kfd-queue-trace \
         kfd-dropped-events-trace",
        OFF,
        "record with rocprofv3",
    ),
    ("spm-beta-enabled att-serialize-all att-perfcounter-target-only", OFF, ROCPROFV3),
    ("spm spm-sample-interval spm-sample-interval-unit E extra-counters", None, ROCPROFV3),
    (
        "att-gpu-index att-perfcounters att-perfcounter-ctrl att-activity att-consecutive-kernels",
        None,
        ROCPROFV3,
    ),
    (
        "kokkos-trace",
        OFF,
        "name the ROCTx connector of Kokkos Tools in KOKKOS_TOOLS_LIBS, and add --kernel-rename",
    ),
    (
        "hip-graph-trace",
        OFF,
        "--hip-runtime-trace has each launch, and `rocspan summary` each graph",
    ),
    ("kernel-replay", OFF, "give each group of counters a pmc: line in a file for -i"),
    ("pmc-groups pmc-group-interval", None, "give each group of counters a job of its own"),
    ("L list-avail", OFF, "use rocprofv3-avail"),
    ("output-config", OFF, "-f json has the settings of its files under metadata.config"),
    ("selected-regions-ref-count", OFF, "pauses do not nest, so make only the outermost calls"),
    (
        "attach-children",
        Some(true),
        "it always attaches to descendants, so name a process without any",
    ),
    ("mpi-world-rank-variable mpi-world-size-variable", None, RANK),
    ("rocm-root sdk-version sdk-soversion", None, ROCM_PATH),
    ("readlink realpath", OFF, ROCM_PATH),
    ("benchmark-mode", None, "time the command with and without rocspan"),
    ("echo", OFF, "`rocspan run OPTIONS -- true` tries the options without the command"),
    ("v version", None, "`rocspan --version` says its own"),
];
const OFF: Option<bool> = Some(false);

pub struct Absent {
    name: &'static str,
    harmless: Option<bool>,
    advice: &'static str,
}

/// By its long name or its letter.
pub fn find(name: &str) -> Option<Absent> {
    ABSENT.into_iter().find_map(|(names, harmless, advice)| {
        Some(Absent { name: names.split(' ').find(|known| *known == name)?, harmless, advice })
    })
}

impl Absent {
    /// Refuses it, unless it is a switch whose `value` asks for what rocspan does anyway.
    pub fn check(&self, value: Option<bool>) -> anyhow::Result<()> {
        let Self { name, harmless, advice } = *self;
        let dashes = if name.len() == 1 { "-" } else { "--" };
        let off = if harmless == Some(true) { "=false" } else { "" };
        ensure!(
            harmless.is_some() && value == harmless,
            "rocspan does not have rocprofv3's {dashes}{name}{off}: {advice}"
        );
        Ok(())
    }
}
