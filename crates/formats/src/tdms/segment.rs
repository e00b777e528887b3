//! The chain of segments. Each says only what has changed since the one before.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use csv::StringRecord;

use super::bytes::{Cursor, Kind, Properties, Property};
use crate::{Error, file};

const LEAD_IN_BYTES: usize = 28;
const HAS_METADATA: u32 = 0x02;
const NEW_OBJECT_LIST: u32 = 0x04;
const HAS_DATA: u32 = 0x08;
const INTERLEAVED: u32 = 0x20;
const BIG_ENDIAN: u32 = 0x40;

const NO_DATA: u32 = u32::MAX;
const SAME_INDEX: u32 = 0;
const ANALOGUE_SCALERS: u32 = 0x1269;
const DIGITAL_SCALERS: u32 = 0x126A;
const DAQMX_RAW: u32 = u32::MAX;
/// A task has one or two for each module.
const MAX_BUFFERS: u32 = 256;
/// Stands for a channel's own values where a scale's number is expected.
pub(super) const UNSCALED: u32 = u32::MAX;

/// The file, a group or a channel.
#[derive(Default)]
pub(super) struct Object {
    pub path: String,
    pub properties: Properties,
    /// By the number of the scale that they stand for.
    pub numbers: BTreeMap<u32, Vec<f64>>,
    pub texts: StringRecord,
    pub times: Vec<i64>,
    index: Option<Index>,
    listed: bool,
    has_data: bool,
}

/// How a channel's values lie in a chunk.
struct Index {
    count: usize,
    /// The bytes that it takes, unless it is from DAQmx.
    bytes: usize,
    /// The bytes of a row, in each of DAQmx's buffers.
    widths: Vec<usize>,
    scalers: Vec<Scaler>,
}

#[derive(Clone, Copy)]
struct Scaler {
    scale: u32,
    kind: Kind,
    buffer: usize,
    offset: usize,
    bit: Option<usize>,
}

/// One run of values within a chunk.
struct Lane {
    object: usize,
    scaler: Scaler,
    start: usize,
    stride: usize,
    count: usize,
}

#[derive(Default)]
struct Reader {
    objects: Vec<Object>,
    places: HashMap<String, usize>,
    /// The objects of the present segment, in the order of their data.
    list: Vec<usize>,
}

pub(super) fn read_all(path: &Path, bytes: &[u8]) -> Result<Vec<Object>, Error> {
    let (mut reader, mut at, mut cells) = (Reader::default(), 0, 0usize);
    while bytes.len() - at >= LEAD_IN_BYTES {
        let damaged = |why| Error::new(path, format!("the TDMS segment at byte {at}: {why}"));
        let Some(segment) = reader.open(&bytes[at..]).map_err(damaged)? else {
            break;
        };
        let size = segment.data.rest.len();
        if size > 0 {
            let (lanes, chunk_bytes) = reader.lanes(&segment).map_err(damaged)?;
            let in_chunk = lanes.iter().map(|lane| lane.count.min(size)).sum::<usize>();
            let values = in_chunk.saturating_mul(size.div_ceil(chunk_bytes));
            // Channels that are listed without values take time too.
            cells = cells.saturating_add(values.max(reader.list.len()));
            file::check_size(path, cells, 1)?;
            for rest in segment.data.rest.chunks(chunk_bytes) {
                let chunk = Cursor {
                    rest,
                    ..segment.data
                };
                let read = |lane: &Lane| reader.objects[lane.object].read(lane, chunk);
                lanes.iter().try_for_each(read).map_err(damaged)?;
            }
        }
        at += segment.bytes;
    }
    Ok(reader.objects)
}

struct Segment<'a> {
    data: Cursor<'a>,
    bytes: usize,
    interleaved: bool,
    cut_short: bool,
}

impl Reader {
    /// Takes in a segment's metadata. `None` if the file ends within that.
    fn open<'a>(&mut self, rest: &'a [u8]) -> Result<Option<Segment<'a>>, String> {
        let big_endian = false;
        let mut cursor = Cursor { rest, big_endian };
        if cursor.take(4)? != b"TDSm" {
            return Err("it does not begin with TDSm".into());
        }
        let flags = cursor.code()?;
        cursor.big_endian = flags & BIG_ENDIAN != 0;
        let (_version, length, data_at) = (cursor.code()?, cursor.count(8)?, cursor.count(8)?);
        if data_at > length {
            return Err("its data begins after its end".into());
        }
        let cut_short = length > cursor.rest.len();
        let body = cursor.take(length.min(cursor.rest.len()))?;
        let Some((metadata, data)) = body.split_at_checked(data_at) else {
            return Ok(None);
        };
        if flags & HAS_METADATA != 0 {
            if flags & NEW_OBJECT_LIST != 0 {
                for place in self.list.drain(..) {
                    self.objects[place].listed = false;
                }
            }
            cursor.rest = metadata;
            for _ in 0..cursor.code()? {
                self.describe(&mut cursor)?;
            }
        }
        cursor.rest = if flags & HAS_DATA != 0 { data } else { &[] };
        Ok(Some(Segment {
            data: cursor,
            bytes: LEAD_IN_BYTES + body.len(),
            interleaved: flags & INTERLEAVED != 0,
            cut_short,
        }))
    }

    fn describe(&mut self, cursor: &mut Cursor) -> Result<(), String> {
        let place = *self
            .places
            .entry(cursor.text()?)
            .or_insert_with_key(|path| {
                self.objects.push(Object {
                    path: path.clone(),
                    ..Object::default()
                });
                self.objects.len() - 1
            });
        let object = &mut self.objects[place];
        if !std::mem::replace(&mut object.listed, true) {
            self.list.push(place);
        }
        let described = object.describe(cursor);
        described.map_err(|why| format!("{:.80}: {why}", object.path.escape_debug().to_string()))
    }

    /// The lanes of a segment, and the size of its chunks.
    fn lanes(&self, segment: &Segment) -> Result<(Vec<Lane>, usize), String> {
        let indexed = |&place: &usize| {
            let object = &self.objects[place];
            let index = object.index.as_ref()?;
            (object.has_data && index.count > 0).then_some((place, index))
        };
        let indexes: Vec<_> = self.list.iter().filter_map(indexed).collect();
        let (_, first) = indexes.first().ok_or("it has data, but no channel")?;
        if indexes
            .iter()
            .any(|(_, index)| index.widths != first.widths)
        {
            return Err("its channels disagree on DAQmx's buffers".into());
        }
        let lane = |(object, index): (usize, &Index), scaler: Scaler| Lane {
            object,
            scaler,
            start: scaler.offset,
            stride: scaler.kind.size(),
            count: index.count,
        };
        let mut lanes = Vec::new();
        for &entry in &indexes {
            lanes.extend(entry.1.scalers.iter().map(|scaler| lane(entry, *scaler)));
        }
        let mut end = 0usize;
        if !first.widths.is_empty() {
            for (buffer, width) in first.widths.iter().enumerate() {
                let mut rows = 0;
                for lane in lanes.iter_mut().filter(|lane| lane.scaler.buffer == buffer) {
                    (lane.start, lane.stride) = (lane.start.saturating_add(end), *width);
                    rows = rows.max(lane.count);
                }
                end = end.saturating_add(rows.saturating_mul(*width));
            }
        } else if segment.interleaved && lanes.len() > 1 {
            let (width, mut start) = (lanes.iter().map(|lane| lane.stride).sum(), 0);
            for lane in &mut lanes {
                if lane.count != first.count || lane.scaler.kind == Kind::Text {
                    return Err("its channels cannot be interleaved".into());
                }
                (lane.start, start, lane.stride) = (start, start + lane.stride, width);
            }
            end = first.count.saturating_mul(width);
        } else {
            for (lane, (_, index)) in lanes.iter_mut().zip(&indexes) {
                (lane.start, end) = (end, end.saturating_add(index.bytes));
            }
            let whole = segment.data.rest.len().is_multiple_of(end);
            if !whole && !segment.cut_short && lanes.len() > 1 {
                return Err("its data is not as long as its channels say".into());
            }
        }
        match end {
            0 => Err("it has data, but no channel".into()),
            _ => Ok((lanes, end)),
        }
    }
}

impl Object {
    pub fn len(&self) -> usize {
        let lengths = self.numbers.values().map(Vec::len);
        lengths.fold(self.texts.len().max(self.times.len()), usize::max)
    }

    fn describe(&mut self, cursor: &mut Cursor) -> Result<(), String> {
        let header = cursor.code()?;
        self.has_data = header != NO_DATA;
        if !matches!(header, NO_DATA | SAME_INDEX) {
            self.index = Some(Index::read(header, cursor)?);
        }
        for _ in 0..cursor.code()? {
            let (name, kind) = (cursor.text()?, Kind::of(cursor.code()?)?);
            self.properties.insert(name, cursor.value(kind)?);
        }
        Ok(())
    }

    /// Takes as many of a lane's values as the chunk holds.
    fn read(&mut self, lane: &Lane, chunk: Cursor) -> Result<(), String> {
        let Scaler { kind, bit, .. } = lane.scaler;
        if kind == Kind::Text {
            return self.read_texts(lane, chunk);
        }
        let numbers = self.numbers.entry(lane.scaler.scale).or_default();
        let place = |row: usize| chunk.at(lane.start + row * lane.stride, kind.size());
        for mut cursor in (0..lane.count).map_while(place) {
            match (cursor.value(kind)?, bit) {
                (Property::Time(time_ns), _) => self.times.push(time_ns),
                (Property::Number(line), Some(bit)) => {
                    numbers.push((line as i64 >> bit & 1) as f64)
                }
                (value, _) => numbers.extend(value.number()),
            }
        }
        Ok(())
    }

    /// The ends of all texts come first, and then the texts.
    fn read_texts(&mut self, lane: &Lane, chunk: Cursor) -> Result<(), String> {
        let table_bytes = lane.count.saturating_mul(lane.stride);
        let Some(mut ends) = chunk.at(lane.start, table_bytes) else {
            return Ok(());
        };
        let (texts, mut start) = (&ends.rest[table_bytes..], 0);
        for _ in 0..lane.count {
            let end = ends.count(4)?;
            let Some(text) = texts.get(std::mem::replace(&mut start, end)..end) else {
                break;
            };
            self.texts.push_field(&String::from_utf8_lossy(text));
        }
        Ok(())
    }
}

impl Index {
    fn read(header: u32, cursor: &mut Cursor) -> Result<Self, String> {
        let (code, _dimension, count) = (cursor.code()?, cursor.code()?, cursor.count(8)?);
        let mut index = Self {
            count,
            bytes: 0,
            widths: Vec::new(),
            scalers: Vec::new(),
        };
        if !matches!(header, ANALOGUE_SCALERS | DIGITAL_SCALERS) {
            let kind = Kind::of(code)?;
            index.bytes = match kind {
                Kind::Text => cursor.count(8)?,
                _ => count.saturating_mul(kind.size()),
            };
            index.scalers.push(Scaler {
                scale: UNSCALED,
                kind,
                buffer: 0,
                offset: 0,
                bit: None,
            });
            return Ok(index);
        }
        let digital = header == DIGITAL_SCALERS;
        for _ in 0..cursor.code()? {
            let kind = Kind::of_scaler(cursor.code()?)?;
            let (buffer, offset) = (cursor.count(4)?, cursor.count(4)?);
            let _sample_format = cursor.take(if digital { 1 } else { 4 })?;
            let scale = cursor.code()?;
            index.scalers.push(Scaler {
                scale: if code == DAQMX_RAW { scale } else { UNSCALED },
                kind,
                buffer,
                offset: if digital { offset / 8 } else { offset },
                bit: digital.then_some(offset % 8),
            });
        }
        let buffers = cursor.code()?;
        if buffers > MAX_BUFFERS {
            return Err(format!("it has more than {MAX_BUFFERS} DAQmx buffers"));
        }
        for _ in 0..buffers {
            index.widths.push(cursor.count(4)?);
        }
        let fits = |scaler: &Scaler| {
            let end = scaler.offset.saturating_add(scaler.kind.size());
            index.widths.get(scaler.buffer) >= Some(&end)
        };
        match !index.scalers.is_empty() && index.scalers.iter().all(fits) {
            true => Ok(index),
            false => Err("its values lie outside DAQmx's buffers".into()),
        }
    }
}
