//! Turns a PNG, JPEG, TIFF or BMP file into a grey image that fits in one message.
//!
//! The edge, `train` and `score` all read images here, so they see the same pixels. A file is known
//! by its content, and one that claims too many pixels is refused before any is decoded.

use std::io::Cursor;

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use takt_wire::Image;

/// A larger image is reduced to this width and height, keeping its shape.
pub const MAX_SIDE: u32 = 448;
/// A larger file is refused.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_MEGAPIXELS: u64 = 100;
const MAX_FILE_SIDE: u32 = 30_000;
const MAX_DECODED_BYTES: u64 = 512 << 20;
const JPEG_SCAN: u8 = 0xDA;
const JPEG_END: u8 = 0xD9;

/// Why a file gives no image.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a PNG, JPEG, TIFF or BMP image")]
    NotAnImage,
    #[error("the file is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    FileTooLarge,
    #[error(
        "{0} by {1} pixels is past the limit of {MAX_MEGAPIXELS} megapixels, \
         {MAX_FILE_SIDE} a side and {mib} MiB when decoded",
        mib = MAX_DECODED_BYTES >> 20
    )]
    TooManyPixels(u32, u32),
    #[error("the JPEG file ends before its picture does")]
    CutShort,
    #[error("the image cannot be decoded: {0}")]
    Damaged(#[from] image::ImageError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Whether a file begins as an image does. Its first 16 bytes are enough.
pub fn is_image(start: &[u8]) -> bool {
    format(start).is_some()
}

fn format(start: &[u8]) -> Option<ImageFormat> {
    match image::guess_format(start).ok()? {
        // Text can begin with "BM" too, but holds no zeros where a bitmap has its pixels' offset.
        ImageFormat::Bmp => (start.get(13) == Some(&0)).then_some(ImageFormat::Bmp),
        format @ (ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Tiff) => Some(format),
        _ => None,
    }
}

/// Reads an image file. `time_ns` and `file` are left for the caller.
pub fn read(path: &std::path::Path) -> Result<Image, Error> {
    if path.metadata()?.len() > MAX_FILE_BYTES {
        return Err(Error::FileTooLarge);
    }
    decode(&std::fs::read(path)?)
}

/// Decodes and reduces a file's bytes. `time_ns` and `file` are left for the caller.
pub fn decode(bytes: &[u8]) -> Result<Image, Error> {
    let format = format(bytes).ok_or(Error::NotAnImage)?;
    // The decoder would fill in the missing part with grey.
    let last = |marker: u8| bytes.windows(2).rposition(|pair| pair == [0xFF, marker]);
    if format == ImageFormat::Jpeg && last(JPEG_END) < last(JPEG_SCAN) {
        return Err(Error::CutShort);
    }
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_MEGAPIXELS * 1_000_000
        || width.max(height) > MAX_FILE_SIDE
        || decoder.total_bytes() > MAX_DECODED_BYTES
    {
        return Err(Error::TooManyPixels(width, height));
    }
    let mut grey = to_grey(DynamicImage::from_decoder(decoder)?);
    if width.max(height) > MAX_SIDE {
        grey = grey.resize(MAX_SIDE, MAX_SIDE, FilterType::Triangle);
    }
    Ok(Image {
        width: grey.width(),
        height: grey.height(),
        pixels: grey.into_bytes(),
        ..Image::default()
    })
}

fn to_grey(image: DynamicImage) -> DynamicImage {
    let colour = image.color();
    if colour.bytes_per_pixel() == colour.channel_count() {
        return image.into_luma8().into();
    }
    // Microscope cameras put 10 to 14 bits in a 16-bit file, which would leave few grey levels.
    let mut deep = image.into_luma16();
    let brightest = deep.iter().copied().max().unwrap_or_default();
    let unused_bits = brightest.leading_zeros().min(8);
    deep.iter_mut().for_each(|level| *level <<= unused_bits);
    DynamicImage::from(deep).into_luma8().into()
}

/// The bytes of a PNG file that shows the image.
pub fn to_png(image: &Image) -> Result<Vec<u8>, Error> {
    let grey = image::GrayImage::from_raw(image.width, image.height, image.pixels.clone());
    let mut file = Cursor::new(Vec::new());
    grey.ok_or(Error::NotAnImage)?
        .write_to(&mut file, ImageFormat::Png)?;
    Ok(file.into_inner())
}

#[cfg(test)]
mod tests {
    use image::{ImageBuffer, Luma, Rgb, RgbImage};
    use takt_wire::Message;

    use super::*;

    const FORMATS: [ImageFormat; 4] = [
        ImageFormat::Png,
        ImageFormat::Jpeg,
        ImageFormat::Tiff,
        ImageFormat::Bmp,
    ];

    fn saved(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
        let mut file = Cursor::new(Vec::new());
        image.into().write_to(&mut file, format).unwrap();
        file.into_inner()
    }

    fn ramp(width: u32, height: u32) -> RgbImage {
        RgbImage::from_fn(width, height, |x, _| Rgb([(x * 255 / width) as u8; 3]))
    }

    #[test]
    fn every_format_gives_the_same_picture() {
        for format in FORMATS {
            let file = saved(ramp(51, 20), format);
            assert!(is_image(&file[..16]), "{format:?}");
            let image = decode(&file).unwrap();
            assert_eq!((image.width, image.height), (51, 20));
            for (x, level) in image.pixels[..51].iter().enumerate() {
                assert!(level.abs_diff(x as u8 * 5) <= 3, "{format:?} at {x}");
            }
        }
    }

    #[test]
    fn a_large_image_keeps_its_shape_and_fits_in_a_message() {
        let wide = decode(&saved(ramp(896, 100), ImageFormat::Bmp)).unwrap();
        assert_eq!((wide.width, wide.height), (448, 50));
        let square = decode(&saved(ramp(460, 460), ImageFormat::Bmp)).unwrap();
        assert!(square.encoded_len() < 200 << 10);
    }

    #[test]
    fn twelve_bits_in_a_sixteen_bit_file_keep_their_contrast() {
        let deep = ImageBuffer::from_fn(2, 1, |x, _| Luma([2048 + 2047 * x as u16]));
        let image = decode(&saved(deep, ImageFormat::Tiff)).unwrap();
        assert_eq!(image.pixels, [128, 255]);
    }

    #[test]
    fn a_small_file_that_claims_too_many_pixels_is_refused() {
        let mut file = saved(ramp(8, 8), ImageFormat::Bmp);
        file[18..26].copy_from_slice(&[20_000u32.to_le_bytes(); 2].concat());
        let refusal = decode(&file).unwrap_err();
        assert!(matches!(refusal, Error::TooManyPixels(20_000, 20_000)));
    }

    #[test]
    fn text_is_not_an_image_and_half_a_file_is_refused() {
        assert!(!is_image(b"BMW line 3,load,speed\n"));
        assert!(matches!(decode(b""), Err(Error::NotAnImage)));
        for format in FORMATS {
            let file = saved(ramp(200, 200), format);
            let half = decode(&file[..file.len() / 2]);
            assert!(half.is_err(), "{format:?}");
        }
    }

    #[test]
    fn a_written_png_reads_back_unchanged() {
        let image = decode(&saved(ramp(30, 7), ImageFormat::Bmp)).unwrap();
        assert_eq!(decode(&to_png(&image).unwrap()).unwrap(), image);
    }
}
