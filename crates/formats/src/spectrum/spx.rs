//! Bruker .spx: XML. The measured spectrum is the outermost; fitted ones may be nested in it.

use roxmltree::{Document, Node};
use takt_wire::Spectrum;

use super::{Unreadable, calibrated, narrowed, push_numbers, scalar};

fn instance<'a>(within: Node<'a, 'a>, kind: &str) -> Option<Node<'a, 'a>> {
    within
        .descendants()
        .find(|node| node.attribute("Type") == Some(kind))
}

fn child<'a>(of: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    of.children().find(|node| node.has_tag_name(name))
}

pub fn read(text: &str) -> Result<Spectrum, Unreadable> {
    if !text.contains("</TRTSpectrum>") {
        return Err(Unreadable::Incomplete("it has no </TRTSpectrum>".into()));
    }
    let document = Document::parse(text.trim_start())
        .map_err(|error| Unreadable::Malformed(format!("the XML is broken: {error}")))?;
    let found = instance(document.root(), "TRTSpectrum")
        .and_then(|measured| Some((measured, child(measured, "Channels")?)));
    let (measured, channels) =
        found.ok_or_else(|| Unreadable::Malformed("the XML has no <Channels>".into()))?;
    let number = |kind, name| scalar(child(instance(measured, kind)?, name)?.text()?);
    let of_header = |name| number("TRTSpectrumHeader", name).unwrap_or_default();
    let mut counts = Vec::new();
    let line = document.text_pos_at(channels.range().start).row as usize;
    push_numbers(&mut counts, line, channels.text().unwrap_or_default())?;
    Ok(Spectrum {
        counts: narrowed(counts),
        sample: measured.attribute("Name").unwrap_or_default().into(),
        live_time_s: number("TRTSpectrumHardwareHeader", "LifeTime").map(|ms| ms / 1e3),
        ..calibrated((of_header("CalibAbs"), of_header("CalibLin")))
    })
}
