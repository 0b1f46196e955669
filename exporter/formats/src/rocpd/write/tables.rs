//! The tables of rocpd's schema 3.
//!
//! AMD's tools join several databases with `SELECT *`, so the columns have rocprofv3's order. They
//! have none of its constraints: a value that is not known is `NULL`, and no index slows a row down.

/// A column that rocspan fills.
const fn is_filled(column: &str) -> bool {
    !matches!(column.as_bytes(), [b'-', ..])
}

macro_rules! tables {
    ($($(#[$doc:meta])* $table:ident $name:literal $columns:literal;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Table { $($(#[$doc])* $table),* }

        impl Table {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$table),*];

            /// Without the suffix of its run.
            pub fn name(self) -> &'static str {
                match self { $(Self::$table => $name),* }
            }

            fn columns(self) -> impl Iterator<Item = &'static str> {
                match self { $(Self::$table => $columns),* }.split_whitespace()
            }
        }
    };
}

// A column is a whole number unless its type follows it. One that starts with `-` is left to its
// default, and `guid` and `id` have their own.
tables! {
    Metadata "rocpd_metadata" "id tag:TEXT value:TEXT";
    String "rocpd_string" "id -guid string:TEXT";
    Node "rocpd_info_node" "id -guid hash machine_id:TEXT -system_name:TEXT hostname:TEXT
        -release:TEXT -version:TEXT -hardware_name:TEXT -domain_name:TEXT";
    Process "rocpd_info_process" "id -guid nid -ppid pid init fini start end command:TEXT
        -environment:JSONB extdata:JSONB";
    Thread "rocpd_info_thread" "id -guid nid -ppid pid tid name:TEXT -start -end -extdata:JSONB";
    Agent "rocpd_info_agent" "id -guid nid pid type:TEXT absolute_index logical_index type_index
        uuid name:TEXT model_name:TEXT vendor_name:TEXT product_name:TEXT user_name:TEXT
        extdata:JSONB";
    Queue "rocpd_info_queue" "id -guid nid pid name:TEXT -extdata:JSONB";
    Stream "rocpd_info_stream" "id -guid nid pid name:TEXT -extdata:JSONB";
    Counter "rocpd_info_pmc" "id -guid nid pid agent_id target_arch:TEXT -event_code -instance_id
        name:TEXT symbol:TEXT -description:TEXT -long_description:TEXT -component:TEXT -units:TEXT
        value_type:TEXT -block:TEXT -expression:TEXT -is_constant -is_derived -extdata:JSONB";
    CodeObject "rocpd_info_code_object" "id -guid nid pid agent_id uri:TEXT load_base load_size
        -load_delta storage_type:TEXT -extdata:JSONB";
    Symbol "rocpd_info_kernel_symbol" "id -guid nid pid code_object_id kernel_name:TEXT
        display_name:TEXT -kernel_object -kernarg_segment_size -kernarg_segment_alignment
        -group_segment_size -private_segment_size sgpr_count arch_vgpr_count accum_vgpr_count
        extdata:JSONB";
    Track "rocpd_track" "id -guid nid pid tid name_id -extdata:JSONB";
    Event "rocpd_event" "id -guid category_id stack_id parent_stack_id correlation_id
        -call_stack:JSONB -line_info:JSONB extdata:JSONB";
    Argument "rocpd_arg" "-id -guid event_id position type:TEXT name:TEXT value:TEXT
        -extdata:JSONB";
    Reading "rocpd_pmc_event" "-id -guid event_id pmc_id value:REAL -extdata:JSONB";
    Region "rocpd_region" "-id -guid nid pid tid start end name_id event_id -extdata:JSONB";
    Sample "rocpd_sample" "-id -guid track_id timestamp event_id -extdata:JSONB";
    Dispatch "rocpd_kernel_dispatch" "-id -guid nid pid tid agent_id kernel_id dispatch_id queue_id
        stream_id start end private_segment_size group_segment_size workgroup_size_x
        workgroup_size_y workgroup_size_z grid_size_x grid_size_y grid_size_z region_name_id
        event_id -extdata:JSONB";
    Copy "rocpd_memory_copy" "-id -guid nid pid tid start end name_id dst_agent_id dst_address
        src_agent_id src_address size queue_id stream_id -region_name_id event_id -extdata:JSONB";
    Memory "rocpd_memory_allocate" "-id -guid nid pid tid agent_id type:TEXT level:TEXT start end
        address size queue_id -stream_id event_id extdata:JSONB";
    /// Our own: what is known to be missing. `count` is `NULL` where it is not known.
    Lost "rocspan_lost_records" "id -guid cause:TEXT count time";
}

impl Table {
    /// How many cells a row is given.
    pub fn width(self) -> usize {
        self.columns().filter(|column| is_filled(column)).count()
    }

    /// The table of one run, and the view that has its plain name.
    pub fn definition(self, guid: &str) -> String {
        let define = |column: &str| match name_and_type(column) {
            ("id", _) => "id INTEGER PRIMARY KEY".to_owned(),
            ("guid", _) => format!("guid TEXT DEFAULT '{guid}'"),
            (name, "JSONB") => format!("\"{name}\" JSONB DEFAULT '{{}}'"),
            (name, kind) => format!("\"{name}\" {kind}"),
        };
        let columns = self.columns().map(define).collect::<Vec<_>>().join(", ");
        let (name, suffix) = (self.name(), suffix(guid));
        format!(
            "CREATE TABLE {name}{suffix} ({columns});
            CREATE VIEW {name} AS SELECT * FROM {name}{suffix};"
        )
    }

    /// The statement for so many rows. A row takes the place of an earlier one with its ID.
    pub fn insert(self, guid: &str, rows: usize) -> String {
        let filled = self.columns().filter(|column| is_filled(column));
        let names: Vec<_> = filled.map(|it| format!("\"{}\"", name_and_type(it).0)).collect();
        let row = format!("({})", vec!["?"; names.len()].join(","));
        let (table, names, rows) = (self.name(), names.join(","), vec![row; rows].join(","));
        format!("INSERT OR REPLACE INTO {table}{} ({names}) VALUES {rows}", suffix(guid))
    }
}

fn name_and_type(column: &str) -> (&str, &str) {
    let column = column.trim_start_matches('-');
    column.split_once(':').unwrap_or((column, "INTEGER"))
}

/// What the names of a run's tables end in.
pub fn suffix(guid: &str) -> String {
    format!("_{}", guid.replace('-', "_"))
}
