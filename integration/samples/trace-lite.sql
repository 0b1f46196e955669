-- rocm-trace-lite, whose ranges are operations, and whose kernels have no calls.
create table rocpd_string (id integer primary key, string);
create table rocpd_api (id integer primary key, pid, tid, start, end, apiName_id, args_id);
create table rocpd_op (id integer primary key, gpuId, queueId, completionSignal, start, end, description_id, opType_id,
  roctxId);
create table rocpd_api_ops (id integer primary key, api_id, op_id);
create table rocpd_kernelapi (api_id integer primary key, gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ);
create table rocpd_copyapi (api_id integer primary key, size, dst, src);
create table rocpd_metadata (id integer primary key, tag, value);
insert into rocpd_metadata values (1, 'pid', '41');
insert into rocpd_string values (1, 'scale'), (2, 'KernelExecution'), (3, 'step'), (4, 'UserMarker'),
  (5, 'CopyDeviceToDevice:4096'), (6, 'CopyDeviceToDevice');
insert into rocpd_op values (1, 0, 1, 'hwq=0x7f00 wg=64,1,1 grid=256,2,1', 2000, 2700, 1, 2, 5),
  (2, -1, 0, null, 1000, 1900, 3, 4, 5), (3, 0, 0, null, 3000, 3100, 5, 6, 0);
