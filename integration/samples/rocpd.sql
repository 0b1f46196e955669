-- One run in rocpd schema 3.1, with only the columns that rocspan reads. _RUN is the run's suffix.
CREATE TABLE rocpd_metadata_RUN (id INTEGER PRIMARY KEY, tag, value);
INSERT INTO rocpd_metadata_RUN VALUES (1, 'schema_version', '3.1.0');
CREATE TABLE rocpd_string_RUN (id INTEGER PRIMARY KEY, string);
INSERT INTO rocpd_string_RUN VALUES (1, 'HIP_RUNTIME_API_EXT'), (2, 'hipLaunchKernel'), (3, 'MARKER_CORE_RANGE_API'),
    (4, 'roctxThreadRangeA'), (5, 'MEMORY_COPY_HOST_TO_DEVICE'), (6, 'hipMemcpyAsync'), (7, 'SPM'), (8, 'HIP_EVENT_WAIT');
CREATE TABLE rocpd_info_node_RUN (id INTEGER PRIMARY KEY, hostname);
INSERT INTO rocpd_info_node_RUN VALUES (1, 'node1');
CREATE TABLE rocpd_info_process_RUN (id INTEGER PRIMARY KEY, nid, pid, command, environment);
INSERT INTO rocpd_info_process_RUN VALUES (70, 1, 70, './app --token CANARY', '{"TOKEN": "CANARY"}');
CREATE TABLE rocpd_info_thread_RUN (id INTEGER PRIMARY KEY, pid, tid, name);
INSERT INTO rocpd_info_thread_RUN VALUES (70, 70, 70, NULL);
CREATE TABLE rocpd_info_agent_RUN (id INTEGER PRIMARY KEY, pid, type, absolute_index, logical_index, type_index, name,
    product_name, extdata);
INSERT INTO rocpd_info_agent_RUN VALUES (0, 70, 'CPU', 0, 0, 0, 'EPYC', 'Test CPU', '{}'),
    (1, 70, 'GPU', 1, 1, 0, 'gfx942', 'Test GPU', '{"simd_count": 4}'), (2, 70, 'NIC', 1, 1, 1, 'eth1', 'Test NIC', '{}');
CREATE TABLE rocpd_info_kernel_symbol_RUN (id INTEGER PRIMARY KEY, kernel_name, display_name, arch_vgpr_count,
    accum_vgpr_count, sgpr_count);
INSERT INTO rocpd_info_kernel_symbol_RUN VALUES (1, 'scale.kd', 'scale', 4, 0, 16);
CREATE TABLE rocpd_info_pmc_RUN (id INTEGER PRIMARY KEY, agent_id, name);
INSERT INTO rocpd_info_pmc_RUN VALUES (1, 1, 'SQ_WAVES');
CREATE TABLE rocpd_event_RUN (id INTEGER PRIMARY KEY, category_id, stack_id, extdata);
INSERT INTO rocpd_event_RUN VALUES (1, 3, 1, '{"message": "step"}'), (2, 1, 2, '{}'), (3, NULL, 2, '{}'), (4, 1, 3, '{}'),
    (5, NULL, 3, '{}'), (6, 3, 4, '{"message": "done"}');
CREATE TABLE rocpd_arg_RUN (id INTEGER PRIMARY KEY, event_id, name, value);
INSERT INTO rocpd_arg_RUN VALUES (1, 2, 'sharedMemBytes', '0'), (2, 4, 'sizeBytes', '1024');
CREATE TABLE rocpd_region_RUN (id INTEGER PRIMARY KEY, pid, tid, name_id, event_id, start, end);
INSERT INTO rocpd_region_RUN VALUES (1, 70, 70, 4, 1, 1000, 3000), (2, 70, 70, 2, 2, 1100, 1150), (3, 70, 70, 6, 4, 1160, 1190);
CREATE TABLE rocpd_kernel_dispatch_RUN (id INTEGER PRIMARY KEY, pid, tid, event_id, start, end, agent_id, stream_id, queue_id,
    kernel_id, dispatch_id, grid_size_x, grid_size_y, grid_size_z, workgroup_size_x, workgroup_size_y, workgroup_size_z,
    group_segment_size, private_segment_size);
INSERT INTO rocpd_kernel_dispatch_RUN VALUES (1, 70, 70, 3, 1200, 2000, 1, 1, 1, 1, 1, 256, 1, 1, 64, 1, 1, 0, 0);
CREATE TABLE rocpd_memory_copy_RUN (id INTEGER PRIMARY KEY, pid, tid, event_id, start, end, name_id, size, src_agent_id,
    dst_agent_id, src_address, dst_address, stream_id, queue_id);
INSERT INTO rocpd_memory_copy_RUN VALUES (1, 70, 70, 5, 2100, 2200, 5, 1024, 0, 1, 4096, 8192, 1, NULL);
CREATE TABLE rocpd_memory_allocate_RUN (id INTEGER PRIMARY KEY, pid, tid, event_id, start, end, type, level, agent_id, size,
    address, queue_id, extdata);
INSERT INTO rocpd_memory_allocate_RUN VALUES (1, 70, 70, NULL, 1010, 1020, 'ALLOC', 'REAL', 1, 1024, 8192, NULL, '{}'),
    (2, 70, 70, NULL, 1170, 1180, 'ALLOC', 'SCRATCH', 1, 4096, 0, 1, '{"flags": "1"}');
CREATE TABLE rocpd_track_RUN (id INTEGER PRIMARY KEY, pid, tid, name_id);
INSERT INTO rocpd_track_RUN VALUES (1, 70, 70, 3), (2, 70, 70, 7);
CREATE TABLE rocpd_sample_RUN (id INTEGER PRIMARY KEY, track_id, timestamp, event_id);
INSERT INTO rocpd_sample_RUN VALUES (1, 1, 2900, 6), (2, 2, 1400, 3), (3, 2, 1800, 3);
CREATE TABLE rocpd_pmc_event_RUN (id INTEGER PRIMARY KEY, event_id, sample_id, pmc_id, xcc, value);
INSERT INTO rocpd_pmc_event_RUN VALUES (1, 3, 2, 1, 0, 1.0), (2, 3, 2, 1, 1, 2.0), (3, 3, 3, 1, 0, 10.0), (4, 3, 3, 1, 1, 20.0);
CREATE TABLE rocpd_gpu_pc_sample_RUN (id INTEGER PRIMARY KEY, pid, timestamp, dispatch_id, correlation_id, exec_mask,
    code_object_id, code_object_offset, wave_issued, inst_type, stall_reason, wave_count);
INSERT INTO rocpd_gpu_pc_sample_RUN VALUES (1, 70, 1300, 1, 2, -1, 2, 256, 0, 15, 3, 4),
    (2, 70, 1500, 1, 2, 255, 2, 264, NULL, NULL, NULL, NULL);
CREATE TABLE rocpd_disassembly_data_RUN (id INTEGER PRIMARY KEY, code_object_id, code_object_offset, instruction, comment);
INSERT INTO rocpd_disassembly_data_RUN VALUES (1, 2, 256, 's_waitcnt vmcnt(0)', 'scale.hip:4');
CREATE TABLE rocpd_hip_event_RUN (id INTEGER PRIMARY KEY, pid, tid, event_id, start, end, name_id, agent_id, queue_id,
    stream_id, hip_event_handle, source_queue_id);
INSERT INTO rocpd_hip_event_RUN VALUES (1, 70, 70, NULL, 2010, 2090, 8, 1, 1, 1, 65536, 2);
CREATE TABLE rocpd_graph_launch_RUN (id INTEGER PRIMARY KEY, pid, tid, event_id, start, end, graph_exec_id,
    kernel_dispatch_count);
