create table rocpd_string (id integer primary key, string);
create table rocpd_ustring (id integer primary key, string);
create table rocpd_api (id integer primary key, pid, tid, start, end, apiName_id, domain_id, args_id);
create table rocpd_op (id integer primary key, gpuId, queueId, start, end, description_id, opType_id);
create table rocpd_api_ops (id integer primary key, api_id, op_id);
create table rocpd_kernelapi (api_ptr_id integer primary key,
  gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ, groupSegmentSize);

create view api as select a.id, pid, tid, start, end, n.string apiName, u.string args
  from rocpd_api a join rocpd_string n on n.id = apiName_id join rocpd_ustring u on u.id = args_id;
create view op as select o.id, queueId, start, end, d.string description, t.string opType
  from rocpd_op o join rocpd_string d on d.id = description_id join rocpd_string t on t.id = opType_id;

insert into rocpd_string values
  (1, 'hip'), (2, 'hipLaunchKernel'), (3, 'UserMarker'), (4, 'KernelExecution'), (5, 'scale');
insert into rocpd_ustring values (1, ''), (2, 'step');

-- The second run has the first one's process ID.
insert into rocpd_api values
  (1, 7, 7, 1000, 1100, 2, 1, 1), (2, 7, 7, 900, 1900, 3, 3, 2), (4294967297, 7, 7, 5000, 5100, 2, 1, 1);
insert into rocpd_op values (1, 2, 0, 1200, 1300, 5, 4), (4294967297, 2, 0, 5200, 5300, 5, 4);
insert into rocpd_api_ops values (1, 1, 1), (2, 4294967297, 4294967297);
insert into rocpd_kernelapi values (1, 4, 2, 1, 64, 1, 1, 0), (4294967297, 4, 2, 1, 64, 1, 1, 0);
