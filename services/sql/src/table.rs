//! One of the archive's tables, as DataFusion sees it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, project_schema};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, lit};
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::scalar::ScalarValue;
use takt_archive::Table;

use crate::files::{Files, Held, external};
use crate::prune;

pub struct ArchiveTable {
    table: Table,
    schema: TableSchema,
    files: Arc<Files>,
}

impl fmt::Debug for ArchiveTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.fmt(formatter)
    }
}

impl ArchiveTable {
    pub fn new(table: Table, stored: &Schema, zone: &str, files: Arc<Files>) -> Self {
        let fields = stored.fields().iter().map(|field| {
            Field::clone(field).with_data_type(match field.data_type() {
                DataType::Utf8 => DataType::Utf8View,
                DataType::Timestamp(unit, _) => DataType::Timestamp(*unit, Some(zone.into())),
                other => other.clone(),
            })
        });
        let of_folder = [("asset", DataType::Utf8View), ("day", DataType::Date32)];
        let of_folder = of_folder.map(|(name, kind)| Field::new(name, kind, false));
        let schema = TableSchema::builder(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
            .with_table_partition_cols(Vec::from(of_folder))
            .build();
        Self {
            table,
            schema,
            files,
        }
    }

    fn file(&self, held: &Held) -> PartitionedFile {
        let folder = &held.part.folder;
        let mut file = PartitionedFile::new("", held.bytes)
            .with_arrow_schema(self.schema.file_schema().clone())
            .with_partition_values(vec![
                ScalarValue::Utf8View(Some(folder.asset.clone())),
                ScalarValue::Date32(Some(folder.day as i32)),
            ]);
        file.object_meta.location = held.path.clone();
        file
    }
}

#[async_trait]
impl TableProvider for ArchiveTable {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let filter = conjunction(filters.to_vec()).unwrap_or(lit(true));
        let filter = state.create_physical_expr(filter, &DFSchema::try_from(self.schema())?)?;
        let filter = PruningPredicateBuilder::new()
            .with_file_schema(self.schema())
            .try_build(filter)?;
        let (archive, table) = (self.files.archive.clone(), self.table);
        let parts = tokio::task::spawn_blocking(move || prune::parts(&archive, table, &filter));
        let held = self.files.hold(parts.await.map_err(external)??).await?;

        let projection = projection.map(<[_]>::to_vec);
        let format = ParquetFormat::new().with_options(state.default_table_options().parquet);
        let mut scans = Vec::new();
        for (store, url) in self.files.urls.iter().enumerate() {
            let there = held.iter().filter(|held| held.store == store);
            let files: FileGroup = there.map(|held| self.file(held)).collect();
            if files.is_empty() {
                continue;
            }
            let scan =
                FileScanConfigBuilder::new(url.clone(), format.file_source(self.schema.clone()))
                    .with_file_groups(files.split_files(state.config().target_partitions()))
                    .with_projection_indices(projection.clone())?
                    .with_limit(limit);
            scans.push(format.create_physical_plan(state, scan.build()).await?);
        }
        if scans.is_empty() {
            let schema = project_schema(&self.schema(), projection.as_ref())?;
            return Ok(Arc::new(EmptyExec::new(schema)));
        }
        UnionExec::try_new(scans)
    }
}
