//! DataFusion with the archive's tables, in the plant's time zone, and unable to write.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext, col, lit};
use datafusion::scalar::ScalarValue;
use jiff::Timestamp;
use serde_json::Value;
use takt_archive::Archive;
use takt_archive::rows::TABLES;
use takt_settings::History;

use crate::files::Files;
use crate::period::Period;
use crate::table::ArchiveTable;

pub struct Session {
    context: SessionContext,
    zone: Arc<str>,
}

impl Session {
    /// With a period, each table has only the rows within it.
    pub fn new(
        archive: &Archive,
        history: &History,
        memory_mb: u32,
        within: Option<&Period>,
    ) -> Result<Self> {
        let zone = history.calendar.zone.iana_name().unwrap_or("UTC");
        let mut config = SessionConfig::from_env()?.with_information_schema(true);
        let options = config.options_mut();
        options.set("datafusion.execution.time_zone", zone)?;
        let runtime = RuntimeEnvBuilder::new().with_memory_limit((memory_mb as usize) << 20, 1.0);
        let session = Self {
            context: SessionContext::new_with_config_rt(config, runtime.build_arc()?),
            zone: zone.into(),
        };
        let context = &session.context;
        let files = Arc::new(Files::register(archive.clone(), context)?);
        for (table, schema) in TABLES {
            let whole = Arc::new(ArchiveTable::new(*table, &schema(), zone, files.clone()));
            let provider = match within {
                None => whole,
                Some(Period { times, .. }) => {
                    let [from, to] = [times.start, times.end].map(|it| lit(session.time(it)));
                    let within = col("time").gt_eq(from).and(col("time").lt(to));
                    context.read_table(whole)?.filter(within)?.into_view()
                }
            };
            context.register_table(table.to_string(), provider)?;
        }
        context.register_udf(create_udf(
            "json_get",
            vec![DataType::Utf8; 2],
            DataType::Utf8,
            Volatility::Immutable,
            Arc::new(json_get),
        ));
        within.inspect(|period| session.define_period(period));
        Ok(session)
    }

    /// Adds the functions `period_start()` and `period_end()`.
    pub fn define_period(&self, Period { times, .. }: &Period) {
        for (name, time) in [("period_start", times.start), ("period_end", times.end)] {
            let time = self.time(time);
            self.context.register_udf(create_udf(
                name,
                Vec::new(),
                time.data_type(),
                Volatility::Immutable,
                Arc::new(move |_| Ok(ColumnarValue::Scalar(time.clone()))),
            ));
        }
    }

    /// As the column `time` has it.
    pub fn time(&self, time: Timestamp) -> ScalarValue {
        ScalarValue::TimestampMicrosecond(Some(time.as_microsecond()), Some(self.zone.clone()))
    }

    /// The parameters are bound to the plan, and never become SQL.
    pub async fn run(
        &self,
        query: &str,
        parameters: Vec<(&str, ScalarValue)>,
    ) -> anyhow::Result<SendableRecordBatchStream> {
        let plan = self.context.state().create_logical_plan(query).await?;
        let read_only = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_copy(false)
            .with_allow_statements(false);
        let refusal = |_| anyhow::anyhow!("takt sql only reads: use SELECT, SHOW or EXPLAIN");
        read_only.verify_plan(&plan).map_err(refusal)?;
        let plan = plan.with_param_values(parameters)?;
        let frame = self.context.execute_logical_plan(plan).await?;
        Ok(frame.execute_stream().await?)
    }
}

/// A field of a JSON object, as text. Null if there is none.
fn json_get(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let columns = ColumnarValue::values_to_arrays(arguments)?;
    let [objects, keys] = [0, 1].map(|at| columns[at].as_string::<i32>());
    let field =
        |(object, key): (Option<&str>, Option<&str>)| match serde_json::from_str::<Value>(object?)
            .ok()?
            .get_mut(key?)?
            .take()
        {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        };
    let fields: StringArray = objects.iter().zip(keys).map(field).collect();
    Ok(ColumnarValue::Array(Arc::new(fields)))
}
