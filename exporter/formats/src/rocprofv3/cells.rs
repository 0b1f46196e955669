//! What the readers and the writers of rocprofv3's files must agree on.

/// The agent properties that are one number in CSV and an object of bit fields in JSON. Each field
/// has its width, from the lowest bit up, as in the kernel driver's `hsakmttypes.h`.
pub const BIT_FIELDS: [(&str, &[(&str, u32)]); 3] = [
    ("sdma_fw_version", &[("uCodeSDMA", 10), ("uCodeRes", 10)]),
    ("fw_version", &[("uCode", 10), ("Major", 6), ("Minor", 8), ("Stepping", 8)]),
    (
        "capability",
        &[
            ("HotPluggable", 1),
            ("HSAMMUPresent", 1),
            ("SharedWithGraphics", 1),
            ("QueueSizePowerOfTwo", 1),
            ("QueueSize32bit", 1),
            ("QueueIdleEvent", 1),
            ("VALimit", 1),
            ("WatchPointsSupported", 1),
            ("WatchPointsTotalBits", 4),
            ("DoorbellType", 2),
            ("AQLQueueDoubleMap", 1),
            ("DebugTrapSupported", 1),
            ("WaveLaunchTrapOverrideSupported", 1),
            ("WaveLaunchModeSupported", 1),
            ("PreciseMemoryOperationsSupported", 1),
            ("DEPRECATED_SRAM_EDCSupport", 1),
            ("Mem_EDCSupport", 1),
            ("RASEventNotify", 1),
            ("ASICRevision", 4),
            ("SRAM_EDCSupport", 1),
            ("SVMAPISupported", 1),
            ("CoherentHostAccess", 1),
            ("DebugSupportedFirmware", 1),
        ],
    ),
];

/// Whether a CSV cell gets an apostrophe in front, so that a spreadsheet does not run it as a
/// formula. Text that looks guarded already gets one too, which makes [`unguarded`] exact.
pub fn needs_guard(text: &str) -> bool {
    text.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}

/// A cell without the apostrophe that [`needs_guard`] asked for.
pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}

/// As C++ prints it, with an exponent of two digits or more: `1.50e+03`.
pub fn scientific(number: f64, decimals: usize) -> String {
    let text = format!("{number:.decimals$e}");
    match text.split_once('e') {
        Some((digits, power)) => format!("{digits}e{:+03}", power.parse().unwrap_or(0)),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_guard_is_taken_off() {
        assert_eq!(["'=1+1", "''=1+1", "'tis"].map(super::unguarded), ["=1+1", "'=1+1", "'tis"]);
    }
}
