//! What a saved file holds.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sha2::{Digest, Sha256};
use takt_formats::{image, spectrum};
use takt_wire::{FileChunk, Image, Reading, Spectrum};

const CHUNK_BYTES: usize = 192 << 10;
/// A larger original would keep the next file waiting, and is not sent.
const MAX_ORIGINAL_BYTES: usize = 32 << 20;
/// A file with such a name is reported even if its content is nothing that Takt knows.
const SPECTRUM_ENDINGS: [&str; 6] = ["mca", "spe", "msa", "emsa", "spx", "pdz"];
const IMAGE_ENDINGS: [&str; 6] = ["png", "jpg", "jpeg", "tif", "tiff", "bmp"];

#[derive(Clone, Copy)]
enum Kind {
    Spectrum,
    Image,
}

pub(super) struct Content {
    /// One spectrum or one image, which says so if it could not be read.
    pub reading: Reading,
    pub readable: bool,
    bytes: Vec<u8>,
}

impl Content {
    /// `None` if the file is neither a spectrum nor an image.
    pub fn read(path: &Path, name: &str) -> Option<Self> {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        let named = |endings: [&str; 6]| endings.iter().any(|known| ending == *known);
        let mut kind = (named(SPECTRUM_ENDINGS).then_some(Kind::Spectrum))
            .or(named(IMAGE_ENDINGS).then_some(Kind::Image));
        let mut bytes = Vec::new();
        let loaded = load(path, &mut bytes, &mut kind).map_err(|error| error.to_string());
        let (file, time_ns) = (name.into(), takt_telemetry::clock());
        let mut reading = Reading::default();
        let readable = match kind? {
            Kind::Spectrum => {
                let read = loaded.and_then(|()| spectrum::read(&bytes).map_err(|e| e.to_string()));
                let unreadable = read.as_ref().err().cloned().unwrap_or_default();
                reading.spectra.push(Spectrum {
                    time_ns,
                    file,
                    unreadable,
                    ..read.unwrap_or_default()
                });
                reading.spectra[0].unreadable.is_empty()
            }
            Kind::Image => {
                let read = loaded.and_then(|()| image::decode(&bytes).map_err(|e| e.to_string()));
                let unreadable = read.as_ref().err().cloned().unwrap_or_default();
                reading.images.push(Image {
                    time_ns,
                    file,
                    unreadable,
                    ..read.unwrap_or_default()
                });
                reading.images[0].unreadable.is_empty()
            }
        };
        Some(Self {
            reading,
            readable,
            bytes,
        })
    }

    pub fn hash(&self, name: &str) -> u64 {
        takt_wire::stable_hash(&[name, &format!("{:x?}", Sha256::digest(&self.bytes).0)])
    }

    /// The file as it was saved, in pieces that each fit a message.
    pub fn original<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Reading> + 'a {
        let pieces = self.bytes.chunks(CHUNK_BYTES).enumerate();
        let pieces = pieces.take_while(|_| self.bytes.len() <= MAX_ORIGINAL_BYTES);
        pieces.map(move |(index, piece)| Reading {
            chunks: vec![FileChunk {
                file: name.into(),
                offset: (index * CHUNK_BYTES) as u64,
                total_bytes: self.bytes.len() as u64,
                content: piece.into(),
            }],
            ..Reading::default()
        })
    }
}

/// Reads no further than the first bytes unless they, or the name, tell a kind.
fn load(path: &Path, bytes: &mut Vec<u8>, kind: &mut Option<Kind>) -> anyhow::Result<()> {
    let file = File::open(path)?;
    (&file)
        .take(spectrum::HEAD_BYTES as u64)
        .read_to_end(bytes)?;
    if image::is_image(bytes) {
        *kind = Some(Kind::Image);
    } else if spectrum::is_spectrum(bytes) {
        *kind = Some(Kind::Spectrum);
    }
    let limit = match kind {
        Some(Kind::Spectrum) => spectrum::MAX_FILE_BYTES as u64,
        Some(Kind::Image) => image::MAX_FILE_BYTES,
        None => return Ok(()),
    };
    let size = file.metadata()?.len();
    anyhow::ensure!(size <= limit, "the file is larger than {} MiB", limit >> 20);
    file.take(limit).read_to_end(bytes)?;
    Ok(())
}
