use takt_wire::Message;

use super::*;

const SIZE: usize = 128;

fn count(channel: usize) -> usize {
    channel * 37 % 101
}

fn rows(row: impl Fn(usize) -> String) -> String {
    (0..SIZE).map(row).collect()
}

fn energy(channel: usize) -> f64 {
    -0.1 + 0.02 * channel as f64
}

fn mca() -> String {
    format!(
        "<<PMCA SPECTRUM>>\nTAG - live_data\nDESCRIPTION - P-17\nLIVE_TIME - 40\n\
         <<CALIBRATION>>\nLABEL - Channel\n10.5 0.11\n105 2.0\n<<DATA>>\n{}<<END>>\n\
         <<DPP STATUS>>\nFast Count: 400\nSlow Count: 300\nAccumulation Time: 40.0\n\
         Board Temp: 33°C\n<<DPP STATUS END>>\n",
        rows(|i| format!("{}\n", count(i)))
    )
}

fn spe() -> String {
    format!(
        "$SPEC_ID:\nP-17\n$MEAS_TIM:\n30 40\n$DATA:\n0 127\n{}\n$MCA_CAL:\n3\n-1E-1 2E-2 0 keV\n",
        rows(|i| format!("{}.{}", count(i), if i % 8 == 7 { "\n" } else { "  " }))
    )
}

fn emsa(axis: &str, data: &str) -> String {
    format!(
        "#FORMAT : EMSA/MAS\n#TITLE : P-17\n#NPOINTS : 128.\n{axis}\n#LIVETIME  -s: 30\n\
         #SPECTRUM :\n{data}\n#ENDOFDATA :\n"
    )
}

fn spx() -> String {
    format!(
        r#"<?xml version="1.0" encoding="WINDOWS-1252"?><TRTSpectrum>
        <ClassInstance Type="TRTSpectrum" Name="P-17">
        <ClassInstance Type="TRTSpectrumHardwareHeader"><LifeTime>30000</LifeTime></ClassInstance>
        <ClassInstance Type="TRTSpectrumHeader">
        <CalibAbs>-1E-1</CalibAbs><CalibLin>0,02</CalibLin></ClassInstance>
        <Channels>{}</Channels>
        <ClassInstance Type="TRTSpectrum"><Channels>1,2</Channels></ClassInstance>
        </ClassInstance></TRTSpectrum>"#,
        rows(|i| format!("{},", count(i)))
    )
}

pub(crate) fn instrument_files() -> [String; 5] {
    let in_ev = "#NCOLUMNS : 4\n#XUNITS : eV\n#DATATYPE : Y\n#XPERCHAN : 2.0 E+01\n#OFFSET : -100";
    let pairs = rows(|i| format!("{}, {}\n", energy(i), count(i)));
    [
        mca(),
        spe(),
        emsa(in_ev, &rows(|i| format!("{}.0, ", count(i)))),
        emsa("#DATATYPE : XY", &pairs),
        spx(),
    ]
}

fn assert_is_the_sample(bytes: &[u8]) -> Spectrum {
    assert!(is_spectrum(bytes));
    let spectrum = read(bytes).unwrap();
    assert_eq!(
        spectrum.counts,
        narrowed((0..SIZE).map(|i| count(i) as f64))
    );
    assert!((spectrum.gain_kev.unwrap() - 0.02).abs() < 1e-9);
    assert!((spectrum.offset_kev + 0.1).abs() < 1e-9);
    spectrum
}

#[test]
fn every_format_gives_the_same_spectrum_however_it_was_saved() {
    for text in instrument_files() {
        let utf16 = format!("\u{feff}{text}");
        let saved: [Vec<u8>; 5] = [
            text.clone().into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.chars().map(|c| c as u8).collect(),
            utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ];
        for bytes in saved {
            let spectrum = assert_is_the_sample(&bytes);
            assert_eq!(spectrum.sample, "P-17");
            assert_eq!(spectrum.live_time_s, Some(30.0));
        }
    }
}

#[test]
fn two_columns_are_read_as_spreadsheets_save_them() {
    let plain = rows(|i| format!("{:.2},{}\n", energy(i), count(i)));
    for text in [
        format!("Goods-in, bay 2\n\nEnergy (keV),Counts\n{plain},\nTotal,6400\n"),
        plain.replace(',', ";").replace('.', ","),
        rows(|i| format!("\"{:.2}\",{}\n", energy(i), count(i))).replace('.', ","),
        rows(|i| format!("{:.0} {}\n", energy(i) * 1e3, count(i))),
        format!(
            "Counts,Channel,keV\n{}",
            rows(|i| format!("{},{i},{:.2}\n", count(i), energy(i)))
        ),
        plain,
    ] {
        assert_is_the_sample(text.as_bytes());
    }
}

#[test]
fn channel_numbers_are_no_calibration_and_keep_their_places() {
    let text = format!("channel,counts\n{}", rows(|i| format!("{},7\n", i + 2)));
    let spectrum = read(text.as_bytes()).unwrap();
    assert_eq!(spectrum.gain_kev, None);
    assert_eq!(spectrum.counts[..3], [0.0, 0.0, 7.0]);
}

#[test]
fn two_detectors_are_added_by_energy() {
    let axis = "#NCOLUMNS : 2\n#DATATYPE : YY\n#XPERCHAN : 10, 20  eV a channel\n#OFFSET : 0, 105";
    let at = |i, peak| if i == peak { 100 } else { 0 };
    let text = emsa(axis, &rows(|i| format!("{}, {}\n", at(i, 50), at(i, 20))));
    let spectrum = read(text.as_bytes()).unwrap();
    assert_eq!(spectrum.counts[49..53], [0.0, 150.0, 50.0, 0.0]);
    assert_eq!(spectrum.gain_kev, Some(0.01));
}

#[test]
fn a_file_cut_short_is_incomplete_and_never_a_shorter_spectrum() {
    for text in instrument_files() {
        let error = read(&text.as_bytes()[..text.len() / 2]).unwrap_err();
        assert!(matches!(error, Unreadable::Incomplete(_)), "{error}");
        for end in 0..text.len() {
            let spectrum = read(&text.as_bytes()[..end]);
            assert!(spectrum.is_err() || spectrum.unwrap().counts.len() >= SIZE - 1);
        }
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    let error = |text: String| read(text.as_bytes()).unwrap_err().to_string();
    let nan = mca().replace("\n37\n", "\nNaN\n");
    assert_eq!(error(nan), "line 11: \"NaN\" is not a number");
    let missing = rows(|i| format!("{},1\n", i + 2 * usize::from(i > 9)));
    assert!(error(missing).starts_with("line 11: the first column"));
}

#[test]
fn a_pdz_file_is_told_how_to_be_exported() {
    for bytes in [
        &b"\x19\0\x0e\0\0\0p\0d\0z\x002\x005\0"[..],
        b"\x01\x01\x17\0\0\0",
    ] {
        assert!(is_spectrum(bytes));
        let error = read(bytes).unwrap_err().to_string();
        assert!(error.contains("not supported; export as"));
    }
}

#[test]
fn a_recording_is_not_taken_for_a_spectrum() {
    let recording = format!("time,load\n{}", rows(|i| format!("{i},1\n")));
    for bytes in [recording.as_bytes(), b"", b"PAR1\x15\x04"] {
        assert!(!is_spectrum(bytes));
    }
}

#[test]
fn the_largest_spectrum_fits_a_message_and_a_larger_one_is_refused() {
    let of = |channels| format!("<<DATA>>\n{}<<END>>", "16777215\n".repeat(channels));
    let largest = read(of(*CHANNELS.end()).as_bytes()).unwrap();
    assert!(largest.encoded_len() < 200 << 10);
    let larger = read(of(CHANNELS.end() + 1).as_bytes());
    assert!(matches!(larger, Err(Unreadable::Channels(_))));
}
