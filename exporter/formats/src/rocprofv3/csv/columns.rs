//! The columns of rocprofv3's CSV files, for the writer and the reader.

use crate::rocprofv3::agents;
use crate::rocprofv3::tables::Table;

pub const ACCUM_VGPR_COUNT: &str = "Accum_VGPR_Count";
pub const ADDRESS: &str = "Address";
pub const AGENT_ID: &str = "Agent_Id";
pub const ALLOC_FLAGS: &str = "Alloc_Flags";
pub const ALLOCATION_SIZE: &str = "Allocation_Size";
pub const CAUSE: &str = "Cause";
pub const CORRELATION_ID: &str = "Correlation_Id";
pub const COUNT: &str = "Count";
pub const COUNTER_NAME: &str = "Counter_Name";
pub const COUNTER_VALUE: &str = "Counter_Value";
pub const DESTINATION_AGENT_ID: &str = "Destination_Agent_Id";
pub const DIRECTION: &str = "Direction";
pub const DISPATCH_ID: &str = "Dispatch_Id";
pub const DOMAIN: &str = "Domain";
pub const END_TIMESTAMP: &str = "End_Timestamp";
pub const EXEC_MASK: &str = "Exec_Mask";
pub const FUNCTION: &str = "Function";
pub const GRID_SIZE: &str = "Grid_Size";
pub const GRID_SIZE_X: &str = "Grid_Size_X";
pub const GRID_SIZE_Y: &str = "Grid_Size_Y";
pub const GRID_SIZE_Z: &str = "Grid_Size_Z";
pub const INSTRUCTION: &str = "Instruction";
pub const INSTRUCTION_COMMENT: &str = "Instruction_Comment";
pub const INSTRUCTION_TYPE: &str = "Instruction_Type";
pub const KERNEL_ID: &str = "Kernel_Id";
pub const KERNEL_NAME: &str = "Kernel_Name";
pub const KIND: &str = "Kind";
pub const LDS_BLOCK_SIZE: &str = "LDS_Block_Size";
pub const OPERATION: &str = "Operation";
pub const PROCESS_ID: &str = "Process_Id";
pub const QUEUE_ID: &str = "Queue_Id";
pub const SGPR_COUNT: &str = "SGPR_Count";
pub const SAMPLE_TIMESTAMP: &str = "Sample_Timestamp";
pub const SCRATCH_SIZE: &str = "Scratch_Size";
pub const SOURCE_AGENT_ID: &str = "Source_Agent_Id";
pub const STALL_REASON: &str = "Stall_Reason";
pub const START_TIMESTAMP: &str = "Start_Timestamp";
pub const STREAM_ID: &str = "Stream_Id";
pub const THREAD_ID: &str = "Thread_Id";
pub const TIMESTAMP: &str = "Timestamp";
pub const VGPR_COUNT: &str = "VGPR_Count";
pub const WAVE_COUNT: &str = "Wave_Count";
pub const WAVE_ISSUED_INSTRUCTION: &str = "Wave_Issued_Instruction";
pub const WORKGROUP_SIZE: &str = "Workgroup_Size";
pub const WORKGROUP_SIZE_X: &str = "Workgroup_Size_X";
pub const WORKGROUP_SIZE_Y: &str = "Workgroup_Size_Y";
pub const WORKGROUP_SIZE_Z: &str = "Workgroup_Size_Z";

// Only read: older releases and `rocpd convert` write these.
pub const GUID: &str = "Guid";
pub const BYTES: &str = "Bytes";
pub const GROUP_SEGMENT_SIZE: &str = "Group_Segment_Size";
pub const PRIVATE_SEGMENT_SIZE: &str = "Private_Segment_Size";

/// The columns that a table is written with.
pub fn of(table: Table) -> Vec<&'static str> {
    match table {
        Table::Kernels => vec![
            KIND,
            AGENT_ID,
            QUEUE_ID,
            STREAM_ID,
            THREAD_ID,
            DISPATCH_ID,
            KERNEL_ID,
            KERNEL_NAME,
            CORRELATION_ID,
            START_TIMESTAMP,
            END_TIMESTAMP,
            LDS_BLOCK_SIZE,
            SCRATCH_SIZE,
            VGPR_COUNT,
            ACCUM_VGPR_COUNT,
            SGPR_COUNT,
            WORKGROUP_SIZE_X,
            WORKGROUP_SIZE_Y,
            WORKGROUP_SIZE_Z,
            GRID_SIZE_X,
            GRID_SIZE_Y,
            GRID_SIZE_Z,
        ],
        Table::Hip
        | Table::Hsa
        | Table::Markers
        | Table::Rccl
        | Table::Rocdecode
        | Table::Rocjpeg
        | Table::OtherCalls => vec![
            DOMAIN,
            FUNCTION,
            PROCESS_ID,
            THREAD_ID,
            CORRELATION_ID,
            START_TIMESTAMP,
            END_TIMESTAMP,
        ],
        Table::Copies => vec![
            KIND,
            DIRECTION,
            STREAM_ID,
            SOURCE_AGENT_ID,
            DESTINATION_AGENT_ID,
            CORRELATION_ID,
            START_TIMESTAMP,
            END_TIMESTAMP,
        ],
        Table::Allocations => vec![
            KIND,
            OPERATION,
            AGENT_ID,
            ALLOCATION_SIZE,
            ADDRESS,
            CORRELATION_ID,
            START_TIMESTAMP,
            END_TIMESTAMP,
        ],
        Table::Scratch => vec![
            KIND,
            OPERATION,
            AGENT_ID,
            QUEUE_ID,
            THREAD_ID,
            ALLOC_FLAGS,
            START_TIMESTAMP,
            END_TIMESTAMP,
            ALLOCATION_SIZE,
        ],
        Table::HostTrapSamples => vec![
            SAMPLE_TIMESTAMP,
            EXEC_MASK,
            DISPATCH_ID,
            INSTRUCTION,
            INSTRUCTION_COMMENT,
            CORRELATION_ID,
        ],
        Table::StochasticSamples => vec![
            SAMPLE_TIMESTAMP,
            EXEC_MASK,
            DISPATCH_ID,
            INSTRUCTION,
            INSTRUCTION_COMMENT,
            CORRELATION_ID,
            WAVE_ISSUED_INSTRUCTION,
            INSTRUCTION_TYPE,
            STALL_REASON,
            WAVE_COUNT,
        ],
        Table::Counters => vec![
            CORRELATION_ID,
            DISPATCH_ID,
            AGENT_ID,
            QUEUE_ID,
            PROCESS_ID,
            THREAD_ID,
            GRID_SIZE,
            KERNEL_ID,
            KERNEL_NAME,
            WORKGROUP_SIZE,
            LDS_BLOCK_SIZE,
            SCRATCH_SIZE,
            VGPR_COUNT,
            ACCUM_VGPR_COUNT,
            SGPR_COUNT,
            COUNTER_NAME,
            COUNTER_VALUE,
            START_TIMESTAMP,
            END_TIMESTAMP,
        ],
        Table::Agents => agents::COLUMNS.split(' ').collect(),
        Table::Losses | Table::Unfinished => vec![CAUSE, COUNT, TIMESTAMP],
    }
}
