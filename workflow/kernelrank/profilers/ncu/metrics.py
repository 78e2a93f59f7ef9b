"""Nsight Compute's names for the counters. Chips differ, so the first name that a report has a value for is taken."""

OF_PEAK = "pct_of_peak_sustained_elapsed"
DURATION = "gpu__time_duration.sum"
# These are added up over a kernel's launches.
SUMS = {
    "load_sectors": ["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"],
    "load_requests": ["l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"],
    "store_sectors": ["l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum"],
    "store_requests": ["l1tex__t_requests_pipe_lsu_mem_global_op_st.sum"],
    "bank_conflicts": ["l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"],
    "shared_wavefronts": ["l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"],
    "dram_read_bytes": ["dram__bytes_read.sum", "dram__bytes_op_read.sum"],
    "dram_write_bytes": ["dram__bytes_write.sum", "dram__bytes_op_write.sum"],
    "l2_sectors": ["lts__t_sectors.sum"],
    "instructions": ["smsp__inst_executed.sum"],
    "average_cycles": ["sm__cycles_active.avg"],
    "most_cycles": ["sm__cycles_active.max"],
}
# These are averaged over its launches, by their durations.
PERCENTAGES = {
    "sector_use": ["smsp__sass_average_data_bytes_per_sector_mem_global.pct"],
    "achieved_occupancy": ["sm__warps_active.avg.pct_of_peak_sustained_active"],
    "theoretical_occupancy": ["sm__maximum_warps_per_active_cycle_pct"],
    "l1_hit_rate": ["l1tex__t_sector_hit_rate.pct"],
    "l2_hit_rate": ["lts__t_sector_hit_rate.pct"],
    "sm_throughput": [f"sm__throughput.avg.{OF_PEAK}"],
    "dram_throughput": [f"gpu__dram_throughput.avg.{OF_PEAK}", f"dram__throughput.avg.{OF_PEAK}"],
    "l2_throughput": [f"lts__throughput.avg.{OF_PEAK}"],
    "l1_throughput": [f"l1tex__throughput.avg.{OF_PEAK}", "l1tex__throughput.avg.pct_of_peak_sustained_active"],
    "shared_throughput": [f"l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.{OF_PEAK}"],
    "atomic_throughput": [f"lts__d_atomic_input_cycles_active.{over}.{OF_PEAK}" for over in ("max", "avg")],
    "fma_pipe": [f"sm__pipe_fma_cycles_active.avg.{OF_PEAK}"],
    "alu_pipe": [f"sm__pipe_alu_cycles_active.avg.{OF_PEAK}"],
    "fp64_pipe": [f"sm__pipe_fp64_cycles_active.avg.{OF_PEAK}"],
    "special_pipe": [f"sm__inst_executed_pipe_xu.avg.{OF_PEAK}"],
    "tensor_pipe": [f"sm__pipe_tensor_cycles_active.avg.{OF_PEAK}", f"sm__pipe_tensor_cycles_active_v2.avg.{OF_PEAK}"],
    "issue_rate": [f"sm__issue_active.avg.{OF_PEAK}"],
}
# These are taken from its longest launch.
LAUNCH = {
    "blocks": ["launch__grid_size"],
    "waves": ["launch__waves_per_multiprocessor"],
    "multiprocessors": ["device__attribute_multiprocessor_count"],
}
SECTOR_BYTES = 32

# These have a value for each instruction, and come with the section SourceCounters.
EXECUTED = "inst_executed"
LANES = "thread_inst_executed"
SECTORS = "memory_l2_theoretical_sectors_global"
WAVEFRONTS = "memory_l1_wavefronts_shared"
LOCAL_SECTORS = "memory_l2_theoretical_sectors_local"
IDEAL = "_ideal"
STALLED = "smsp__pcsamp_warps_issue_stalled_"

ASKED = [DURATION, *(name for table in (SUMS, PERCENTAGES, LAUNCH) for names in table.values() for name in names)]
