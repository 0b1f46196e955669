//! Finds the GPU of a copy that was recorded through rocprofiler-sdk.
//!
//! Such a copy's operation says GPU 0 whichever it was. Its call has the numbers of both ends among
//! the driver's nodes, which count the CPUs first, while kernels have their GPU's among the GPUs.

use std::collections::BTreeSet;

/// What one run's operations say.
#[derive(Default)]
pub struct Nodes {
    pub gpus_of_kernels: BTreeSet<u32>,
    pub gpu_nodes: BTreeSet<u32>,
    pub last_cpu_node: u32,
}

impl Nodes {
    /// How many CPUs there are, if only one count puts every copy on a GPU that ran a kernel.
    pub fn cpus(&self) -> Option<u32> {
        let first = self.gpu_nodes.first()?;
        let counts = self.gpus_of_kernels.iter().filter_map(|gpu| first.checked_sub(*gpu));
        let mut fitting = counts.filter(|&cpus| {
            cpus > self.last_cpu_node
                && self.gpu_nodes.iter().all(|node| self.gpus_of_kernels.contains(&(node - cpus)))
        });
        fitting.next().filter(|_| fitting.next().is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_of_cpus_is_never_a_guess() {
        let cpus = |kernels: &[u32], copies: &[u32], last_cpu_node| {
            let [gpus_of_kernels, gpu_nodes] =
                [kernels, copies].map(|all| all.iter().copied().collect());
            Nodes { gpus_of_kernels, gpu_nodes, last_cpu_node }.cpus()
        };
        assert_eq!(cpus(&[3], &[5], 0), Some(2));
        assert_eq!(cpus(&[0, 1], &[2, 3], 0), Some(2));
        assert_eq!(cpus(&[0, 1], &[2], 0), None);
        assert_eq!(cpus(&[0, 1], &[2], 1), Some(2));
        assert_eq!(cpus(&[], &[2], 0), None);
    }
}
