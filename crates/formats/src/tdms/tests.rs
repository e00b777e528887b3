use super::*;

const NEW: u32 = 0x0E;
const SAME: u32 = 0x08;

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn shorts(values: &[i16]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

/// A property is a number if it reads as one.
fn channel(name: &str, index: &[u32], properties: &[(&str, &str)]) -> Vec<u8> {
    let count = words(&[properties.len() as u32]);
    let mut bytes = [text(&format!("/'g'/'{name}'")), words(index), count].concat();
    for (key, value) in properties {
        bytes.extend(text(key));
        bytes.extend(match value.parse::<f64>() {
            Ok(number) => [words(&[10]), number.to_le_bytes().into()].concat(),
            Err(_) => [words(&[0x20]), text(value)].concat(),
        });
    }
    bytes
}

fn of_shorts(count: u32) -> [u32; 5] {
    [20, 2, 1, count, 0]
}

fn segment(flags: u32, channels: &[Vec<u8>], values: &[i16]) -> Vec<u8> {
    let metadata = match channels.len() {
        0 => Vec::new(),
        count => [words(&[count as u32]), channels.concat()].concat(),
    };
    let (at, data) = (metadata.len() as u32, shorts(values));
    let lead_in = words(&[flags, 4713, at + data.len() as u32, 0, at, 0]);
    [b"TDSm".into(), lead_in, metadata, data].concat()
}

fn read(bytes: &[u8]) -> Result<Vec<String>, Error> {
    let show = |field: Field| match field.values {
        Values::Numbers(numbers) => format!("{} {numbers:?}", field.name),
        Values::Times(times) => format!("{} {times:?}", field.name),
        Values::Texts(_, why) => why.cause,
    };
    let table = parse(Path::new("a.tdms"), bytes)?;
    Ok(table.fields.into_iter().map(show).collect())
}

/// Two channels in one DAQmx buffer. The first goes through a polynomial, and then a `second` scale.
pub(crate) fn daqmx(second: &str) -> Vec<u8> {
    let index = |offset| [0x1269, u32::MAX, 1, 2, 0, 1, 3, 0, offset, 0, 0, 1, 4];
    let scales = [
        ("NI_Number_Of_Scales", "3"),
        ("NI_Scale[1]_Scale_Type", "Polynomial"),
        ("NI_Scale[1]_Polynomial_Coefficients_Size", "3"),
        ("NI_Scale[1]_Polynomial_Coefficients[0]", "1"),
        ("NI_Scale[1]_Polynomial_Coefficients[1]", "0"),
        ("NI_Scale[1]_Polynomial_Coefficients[2]", "2"),
        ("NI_Scale[1]_Polynomial_Input_Source", "0"),
        ("NI_Scale[2]_Scale_Type", second),
        ("NI_Scale[2]_Linear_Slope", "10"),
        ("NI_Scale[2]_Linear_Y_Intercept", "0.5"),
        ("NI_Scale[2]_Linear_Input_Source", "1"),
    ];
    let channels = [
        channel("a", &index(0), &scales),
        channel("b", &index(2), &[]),
    ];
    segment(NEW | 0xA0, &channels, &[-2, 7, 3, 8])
}

pub(crate) fn incremental() -> Vec<u8> {
    let both = [
        channel("a", &of_shorts(1), &[]),
        channel("b", &of_shorts(1), &[]),
    ];
    let longer = [
        channel("a", &of_shorts(2), &[]),
        channel("b", &of_shorts(2), &[]),
    ];
    [
        segment(NEW, &both, &[1, -1, 2, -2]),
        segment(SAME, &[], &[3, -3]),
        segment(SAME | 0x02, &[channel("a", &[u32::MAX], &[])], &[-4]),
        segment(NEW, &[channel("a", &[0], &[])], &[4]),
        segment(NEW | 0x20, &longer, &[5, -5, 6, -6]),
    ]
    .concat()
}

#[test]
fn lists_and_layouts_carry_over_from_segment_to_segment() {
    let expected = [
        "a [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]",
        "b [-1.0, -2.0, -3.0, -4.0, -5.0, -6.0]",
    ];
    assert_eq!(read(&incremental()).unwrap(), expected);
}

#[test]
fn a_file_cut_short_gives_its_whole_values() {
    let bytes = incremental();
    let fields = read(&bytes[..bytes.len() - 1]).unwrap();
    assert_eq!(fields[1], "b [-1.0, -2.0, -3.0, -4.0, -5.0, NaN]");
}

#[test]
fn raw_daqmx_values_go_through_their_chain_of_scales() {
    assert_eq!(
        read(&daqmx("Linear")).unwrap(),
        ["a [90.5, 190.5]", "b [7.0, 8.0]"]
    );
}

#[test]
fn an_unknown_scale_spoils_only_its_channel_and_is_never_read_raw() {
    let fields = read(&daqmx("Thermocouple")).unwrap();
    assert!(fields[0].contains("\"Thermocouple\""), "{fields:?}");
    assert_eq!(fields[1], "b [7.0, 8.0]");
}

#[test]
fn the_longest_waveform_sets_the_time_and_other_rates_are_left_out() {
    let channels = [
        channel("slow", &of_shorts(1), &[("wf_increment", "1")]),
        channel("it''s/fast", &of_shorts(2), &[("wf_increment", "0.001")]),
    ];
    let fields = read(&segment(NEW, &channels, &[9, 1, 2])).unwrap();
    assert_eq!(fields, ["time [0, 1000000]", "it's/fast [1.0, 2.0]"]);
}
