//! A Parquet table with one row for each GPU operation, for pandas, DuckDB and Spark.

mod account;
mod columns;
mod group;
mod pauses;
mod process;
mod sink;
mod table;

pub use sink::ParquetSink;
pub(crate) use table::is_of_live_run;
