//! How much memory a stage may take by default.

/// So that a file larger than the machine, or its container, spills rather than gets the process killed.
pub(crate) fn half_of_memory() -> Option<usize> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    usize::try_from(total / 2).ok().filter(|half| *half > 0)
}
