//! Rows to and from a Parquet file, through polars. Counters are stored as they were read, so that
//! any other tool can use the files too.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufWriter, Cursor},
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use polars_arrow::{
    array::{Array, PrimitiveArray, Utf8ViewArray},
    datatypes::{ArrowDataType, ArrowSchema, Field, TimeUnit},
    record_batch::RecordBatchT,
};
use polars_buffer::Buffer;
use polars_parquet::{
    read::{BasicDecompressor, PageReader, column_iter_to_arrays, infer_schema, read_metadata},
    write::{
        CompressionOptions, Encoding, FileWriter, StatisticsOptions, Version, WriteOptions,
        ZstdLevel, row_group_iter,
    },
};
use serde::{Deserialize, Serialize};
use weir_model::counters::Key;

use crate::{damaged, rows::Rows};

/// A stretch of a file, with its CRC-32. polars checks none, and would read a flipped bit as a count.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Checked {
    start: u64,
    end: u64,
    crc32: u32,
}

/// Each of `groups` is a row group, which can be read without the others. Gives for each what that
/// takes: its own bytes, and the file's footer.
pub(crate) fn write(path: &Path, groups: Vec<Rows>) -> io::Result<Vec<[Checked; 2]>> {
    let keys: BTreeSet<Key> =
        groups.iter().flat_map(|rows| rows.counters.keys().copied()).collect();
    let schema: Arc<ArrowSchema> = Arc::new(
        arrays(&Rows::default(), &keys)
            .map(|(name, array)| Field::new(name.into(), array.dtype().clone(), true))
            .collect(),
    );
    let encoding = |field: &Field| {
        vec![if field.dtype == ArrowDataType::Utf8View {
            Encoding::RleDictionary
        } else {
            Encoding::Plain
        }]
    };
    let encodings: Buffer<Vec<Encoding>> = schema.iter_values().map(encoding).collect();
    let options = WriteOptions {
        statistics: StatisticsOptions::empty(),
        version: Version::V1,
        compression: CompressionOptions::Zstd(ZstdLevel::try_new(1).ok()),
        data_page_size: None,
    };
    let mut file = File::create_new(path)?;
    let mut writer =
        FileWriter::try_new(BufWriter::new(&file), ArrowSchema::clone(&schema), options)
            .map_err(io::Error::other)?;
    for rows in groups {
        let batch = RecordBatchT::try_new(
            rows.len(),
            schema.clone(),
            arrays(&rows, &keys).map(|(_, array)| array).collect(),
        );
        let columns = row_group_iter(
            batch.map_err(io::Error::other)?,
            encodings.clone(),
            writer.parquet_schema().fields().to_vec(),
            options,
        );
        writer.write(rows.len() as u64, columns).map_err(io::Error::other)?;
    }
    writer.end(None).map_err(io::Error::other)?;
    writer.into_inner().into_inner()?.sync_all()?;
    let groups = read_metadata(&mut file).map_err(io::Error::other)?.row_groups;
    let end = groups.last().map_or(0, |last| last.full_byte_range().end);
    let footer = Checked::new(&file, end..file.metadata()?.len())?;
    groups.iter().map(|group| Ok([Checked::new(&file, group.full_byte_range())?, footer])).collect()
}

impl Checked {
    fn new(file: &File, Range { start, end }: Range<u64>) -> io::Result<Self> {
        let mut bytes = vec![0; end.min(file.metadata()?.len()).saturating_sub(start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        Ok(Self { start, end, crc32: crc32fast::hash(&bytes) })
    }
}

fn arrays<'a>(
    rows: &'a Rows,
    keys: &'a BTreeSet<Key>,
) -> impl Iterator<Item = (String, Box<dyn Array>)> + 'a {
    let texts = |texts: &[Option<Arc<str>>]| Utf8ViewArray::from_slice(texts).boxed();
    let time = ArrowDataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()));
    let fixed = [
        ("device", Utf8ViewArray::from_slice_values(&rows.devices).boxed()),
        ("port", texts(&rows.ports)),
        ("time", PrimitiveArray::from_slice(&rows.times).to(time).boxed()),
        ("place", PrimitiveArray::from_slice(&rows.places).boxed()),
        ("device_info", texts(&rows.device_info)),
        ("port_info", texts(&rows.port_info)),
    ];
    let counters = keys.iter().map(|key| {
        let values = match rows.counters.get(key) {
            Some(column) => {
                PrimitiveArray::from_trusted_len_iter((0..rows.len()).map(|row| column.get(row)))
            }
            None => PrimitiveArray::<u64>::new_null(ArrowDataType::UInt64, rows.len()),
        };
        (key.to_string(), values.boxed())
    });
    fixed.into_iter().map(|(name, array)| (name.to_owned(), array)).chain(counters)
}

pub(crate) fn read(path: &Path, group: usize, checks: [Checked; 2]) -> io::Result<Rows> {
    let mut file = File::open(path)?;
    for Checked { start, end, crc32 } in checks {
        if Checked::new(&file, start..end)?.crc32 != crc32 {
            return Err(damaged("it has changed since it was written"));
        }
    }
    let size = file.metadata()?.len();
    // polars asserts where a damaged file could only be met with an error.
    let decode = std::panic::AssertUnwindSafe(|| {
        let metadata = read_metadata(&mut file).map_err(damaged)?;
        let chunks = metadata
            .row_groups
            .get(group)
            .ok_or_else(|| damaged("a row group is missing"))?
            .parquet_columns();
        let mut rows = Rows::default();
        for (field, chunk) in infer_schema(&metadata).map_err(damaged)?.iter_values().zip(chunks) {
            let range = Some(chunk.byte_range())
                .filter(|range| range.start <= range.end && range.end <= size)
                .ok_or_else(|| damaged("it is cut short"))?;
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            let pages = BasicDecompressor::new(
                PageReader::new(Cursor::new(Buffer::from(bytes)), chunk, Vec::new(), 1 << 30),
                Vec::new(),
            );
            let kind = &chunk.descriptor().descriptor.primitive_type;
            let (parts, _) = column_iter_to_arrays(vec![pages], vec![kind], field.clone(), None)
                .map_err(damaged)?;
            take(&mut rows, &field.name, &parts);
        }
        Ok(rows)
    });
    let rows: Rows = std::panic::catch_unwind(decode)
        .unwrap_or_else(|_| Err(damaged("it is not sound Parquet")))?;
    let lengths = [
        rows.devices.len(),
        rows.places.len(),
        rows.ports.len(),
        rows.device_info.len(),
        rows.port_info.len(),
    ];
    if lengths == [rows.len(); 5] { Ok(rows) } else { Err(damaged("a column is missing")) }
}

/// A column that only a later version knows is passed over.
fn take(rows: &mut Rows, name: &str, parts: &[Box<dyn Array>]) {
    fn of<T: 'static>(parts: &[Box<dyn Array>]) -> impl Iterator<Item = &T> {
        parts.iter().filter_map(|part| part.as_any().downcast_ref())
    }
    // Runs of one text share it.
    let texts = || {
        of::<Utf8ViewArray>(parts).flat_map(Utf8ViewArray::iter).scan(
            Arc::<str>::from(""),
            |last, text| {
                if let Some(text) = text.filter(|&text| text != &**last) {
                    *last = text.into();
                }
                Some(text.map(|_| last.clone()))
            },
        )
    };
    let counts = || {
        of::<PrimitiveArray<u64>>(parts).flat_map(PrimitiveArray::iter).map(Option::<&u64>::copied)
    };
    match name {
        "device" => rows.devices = texts().flatten().collect(),
        "port" => rows.ports = texts().collect(),
        "time" => {
            rows.times = of::<PrimitiveArray<i64>>(parts)
                .flat_map(PrimitiveArray::values_iter)
                .copied()
                .collect()
        }
        "place" => rows.places = counts().flatten().collect(),
        "device_info" => rows.device_info = texts().collect(),
        "port_info" => rows.port_info = texts().collect(),
        _ => rows.counters.extend(
            Key::named(name)
                .filter(|_| parts.iter().any(|part| part.null_count() < part.len()))
                .map(|key| (key, counts().collect())),
        ),
    }
}
