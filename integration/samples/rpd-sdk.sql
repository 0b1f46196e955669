-- rocmProfileData from ROCm 7 on, where it records through rocprofiler-sdk. The host has two CPUs.
create table rocpd_string (id integer primary key, string);
create table rocpd_ustring (id integer primary key, string);
create table rocpd_api (id integer primary key, pid, tid, start, end, apiName_id, domain_id, args_id);
create table rocpd_op (id integer primary key, gpuId, queueId, start, end, description_id, opType_id);
create table rocpd_api_ops (id integer primary key, api_id, op_id);
create table rocpd_kernelapi (api_ptr_id integer primary key,
  gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ, groupSegmentSize);
create table rocpd_copyapi (api_ptr_id integer primary key, size, src, dst, srcDevice, dstDevice);
insert into rocpd_string values (1, 'hip'), (2, 'hipLaunchKernel'), (3, 'hipMemcpyAsync'), (4, 'KernelExecution'),
  (5, 'scale'), (6, 'MEMORY_COPY_DEVICE_TO_HOST'), (7, '');
insert into rocpd_ustring values (1, '{"numBlocks":"{z=1, y=1, x=8}","stream":"0x0"}'), (2, '{"sizeBytes":"4096"}');
insert into rocpd_api values (1, 7, 7, 1000, 1100, 2, 1, 1), (2, 7, 7, 1150, 1190, 3, 1, 2);
insert into rocpd_op values (1, 1, 2, 1200, 1300, 5, 4), (2, 0, 0, 1400, 1900, 7, 6);
insert into rocpd_api_ops values (1, 1, 1), (2, 2, 2);
insert into rocpd_kernelapi values (1, 512, 1, 1, 64, 1, 1, 0);
insert into rocpd_copyapi values (2, 4096, '', '', 3, 0);
