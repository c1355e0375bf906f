//! The two halves of a night after decoding, in rows per second: lookups on the stage, and publishing.

use std::sync::Arc;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use nybble_staging::{Options, Script, Stage};
use nybble_warehouse::{Changes, Commit, Mode, Publish, Rows, TableName, Warehouse};
use tempfile::TempDir;
use tokio::runtime::Runtime;

const ROWS: usize = 500_000;
const BATCH_ROWS: usize = 8192;

fn rows(codes: impl Iterator<Item = usize>) -> RecordBatch {
    let codes = StringArray::from_iter_values(codes.map(|code| format!("K{code:09}")));
    let ids = Arc::new(Int64Array::from_iter_values(0..codes.offsets().len() as i64 - 1)) as ArrayRef;
    RecordBatch::try_from_iter([("id", Arc::clone(&ids)), ("code", Arc::new(codes)), ("found", ids)]).unwrap()
}

/// Rows whose codes are among the first `known`.
fn sales(known: usize, seed: u64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(seed);
    rows((0..ROWS).map(|_| random.usize(..known)))
}

fn lookups(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    let _entered = runtime.enter();
    let mut group = criterion.benchmark_group("lookup");
    group.throughput(Throughput::Elements(ROWS as u64)).sample_size(10);
    let collations = [("binary", "Latin1_General_100_BIN2"), ("ignoring case", "Latin1_General_CI_AS")];
    for known in [1_000, 1_000_000] {
        let mut stage = Stage::new(Options::default()).unwrap();
        stage.put("sales", &sales(known, 1)).unwrap();
        stage.put("codes", &rows(0..known)).unwrap();
        for (name, collation) in collations {
            let join = format!("stage.sales s JOIN stage.codes c ON s.code = c.code COLLATE {collation}");
            let script = Script::parse(&format!("UPDATE s SET found = c.id FROM {join}")).unwrap();
            group.bench_function(BenchmarkId::new(name, known), |bencher| {
                bencher.iter(|| assert_eq!(runtime.block_on(stage.run(&script)).unwrap().rows, ROWS as u64));
            });
        }
    }
    group.finish();
}

/// Rows in batches, as a stage gives them.
struct Batches(RecordBatch);

impl Rows for Batches {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn batches(&self) -> Box<dyn Iterator<Item = nybble_diagnostics::Result<RecordBatch>> + '_> {
        Box::new((0..ROWS).step_by(BATCH_ROWS).map(|start| Ok(self.0.slice(start, BATCH_ROWS.min(ROWS - start)))))
    }
}

async fn commit(folder: &TempDir, mode: Mode, rows: &RecordBatch) -> Changes {
    let mut publish = Publish::new(TableName::new(None, "sales"), mode, Arc::new(Batches(rows.clone())));
    publish.key.extend((mode != Mode::Append).then(|| "id".to_owned()));
    let warehouse = nybble_ducklake::DuckLake::at(folder.path());
    let mut writer = warehouse.lock(Arc::default()).await.unwrap();
    let changes = writer.publish(publish).await.unwrap();
    writer.commit(Commit::default()).await.unwrap();
    changes
}

fn publishing(criterion: &mut Criterion) {
    let (runtime, tonight, earlier) = (Runtime::new().unwrap(), sales(ROWS, 1), sales(ROWS, 2));
    let mut group = criterion.benchmark_group("publish");
    group.throughput(Throughput::Elements(ROWS as u64)).sample_size(10);
    for (name, mode, stored) in [
        ("append", Mode::Append, None),
        ("upsert of new keys", Mode::Upsert, None),
        ("upsert of unchanged rows", Mode::Upsert, Some(&tonight)),
        ("upsert of changed rows", Mode::Upsert, Some(&earlier)),
        ("history of changed rows", Mode::History, Some(&earlier)),
    ] {
        let warehouse = || {
            let folder = tempfile::tempdir().unwrap();
            stored.into_iter().for_each(|rows| _ = runtime.block_on(commit(&folder, mode, rows)));
            folder
        };
        let publish = |folder: &mut TempDir| runtime.block_on(commit(folder, mode, &tonight));
        group.bench_function(name, |bencher| bencher.iter_batched_ref(warehouse, publish, BatchSize::PerIteration));
    }
    group.finish();
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

criterion_group!(benches, lookups, publishing);
criterion_main!(benches);
