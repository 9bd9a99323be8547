//! Every codec against chunks that numcodecs wrote, and against itself.

use base64::Engine;
use serde_json::{Value, json};

use super::chain::Chain;
use super::kinds::Codec;
use crate::testing::fuzz;

pub(super) struct Fixture {
    dtype: String,
    pub config: Value,
    pub codec: Codec,
    decoded: Vec<u8>,
    encoded: Vec<u8>,
}

pub(super) fn fixtures() -> impl Iterator<Item = Fixture> {
    include_str!("../../../testdata/codecs.jsonl").lines().map(|line| {
        let case: Value = serde_json::from_str(line).unwrap();
        let bytes =
            |name: &str| base64::engine::general_purpose::STANDARD.decode(case[name].as_str().unwrap()).unwrap();
        let (dtype, config) = (case["dtype"].as_str().unwrap().to_owned(), case["config"].clone());
        Fixture { codec: codec(&config, &dtype), dtype, config, decoded: bytes("decoded"), encoded: bytes("encoded") }
    })
}

fn parse(config: &Value, dtype: &str) -> Result<Option<Codec>, String> {
    Codec::parse(config["id"].as_str().unwrap(), config.as_object().unwrap(), dtype)
}

fn codec(config: &Value, dtype: &str) -> Codec {
    parse(config, dtype).unwrap().unwrap()
}

pub(super) fn encode(chain: &Chain, decoded: &[u8]) -> Vec<u8> {
    let len = decoded.len() as u64;
    let (mut encoded, mut scratch) =
        (vec![7; chain.max_encoded(len) as usize], vec![7; chain.encode_scratch(len) as usize]);
    let len = chain.encode(decoded, &mut encoded, &mut scratch).unwrap();
    encoded.truncate(len);
    encoded
}

pub(super) fn decode(chain: &Chain, encoded: &[u8], len: usize) -> Result<Vec<u8>, String> {
    let mut decoded = vec![7; len];
    chain.decode(encoded, &mut decoded, &mut vec![7; chain.decode_scratch(len as u64) as usize])?;
    Ok(decoded)
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

#[test]
fn reads_what_numcodecs_wrote() {
    for Fixture { codec, config, decoded, encoded, .. } in fixtures() {
        let chain = Chain::new(vec![codec.clone()]);
        assert_eq!(decode(&chain, &encoded, decoded.len()).as_ref(), Ok(&decoded), "{config}");
        assert!(encoded.len() as u64 <= chain.max_encoded(decoded.len() as u64), "{config}");
        let ours = encode(&chain, &decoded);
        assert_eq!(decode(&chain, &ours, decoded.len()), Ok(decoded), "{config}");
        assert!(codec.is_compressor() || ours == encoded, "{config}");
    }
}

#[test]
fn round_trips_nothing_noise_and_runs() {
    for Fixture { codec, config, .. } in fixtures().filter(|fixture| fixture.codec != Codec::PackBits) {
        let chain = Chain::new(vec![codec]);
        for decoded in [Vec::new(), noise(8), noise(70_008), vec![0xff; 70_008]] {
            assert!(decode(&chain, &encode(&chain, &decoded), decoded.len()) == Ok(decoded), "{config}");
        }
    }
}

#[test]
fn the_length_must_be_exact_unless_it_is_a_cap() {
    for Fixture { codec, config, decoded, encoded, .. } in fixtures() {
        let (chain, len) = (Chain::new(vec![codec]), decoded.len());
        assert!(decode(&chain, &encoded, len - 8).unwrap_err().contains("more than"), "{config}");
        assert!(decode(&chain, &encoded, len + 8).unwrap_err().contains(&format!("{len} bytes, not")), "{config}");
        assert_eq!(chain.decode_capped(&encoded, &mut vec![0; 2 * len], &mut []), Ok(Some(len)), "{config}");
        assert_eq!(chain.decode_capped(&encoded, &mut [], &mut []), Ok(None), "{config}");
    }
}

#[test]
fn a_truncated_chunk_is_never_taken_for_a_whole_one() {
    for Fixture { codec, config, decoded, encoded, .. } in fixtures() {
        let chain = Chain::new(vec![codec]);
        for cut in 0..encoded.len() {
            assert!(decode(&chain, &encoded[..cut], decoded.len()).is_err(), "{config} cut at {cut}");
        }
    }
}

#[test]
fn no_chunk_panics() {
    for Fixture { codec, decoded, encoded, .. } in fixtures() {
        let (chain, mut output) = (Chain::new(vec![codec]), decoded);
        fuzz(&[&encoded], |bytes| chain.decode(bytes, &mut output, &mut []).is_ok());
    }
}

#[test]
fn no_configuration_panics() {
    let configs: Vec<String> = fixtures().map(|fixture| fixture.config.to_string()).collect();
    crate::testing::fuzz_text(&configs.iter().map(String::as_str).collect::<Vec<_>>(), |text| {
        let Ok(Value::Object(config)) = serde_json::from_str(text) else { return false };
        let name = config.get("id").and_then(Value::as_str).unwrap_or_default();
        let Ok(Some(codec)) = Codec::parse(name, &config, "<i4") else { return false };
        let chain = Chain::new(vec![codec]);
        for len in [0, 1000, u64::MAX] {
            let _ = (chain.max_encoded(len), chain.decode_workspace(len), chain.encode_workspace(len));
        }
        let decoded = [1; 400];
        decode(&chain, &encode(&chain, &decoded), decoded.len()).unwrap() == decoded
    });
}

#[test]
fn chains_of_any_length_round_trip() {
    let codecs: Vec<Codec> = fixtures()
        .map(|fixture| fixture.codec)
        .filter(|codec| !matches!(codec, Codec::PackBits | Codec::Delta(_) | Codec::Pcodec(_) | Codec::Lzma(_)))
        .collect();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..300 {
        let chain = Chain::new((0..random.usize(..6)).map(|_| random.choice(&codecs).unwrap().clone()).collect());
        let decoded = noise(random.usize(..3000));
        assert!(decode(&chain, &encode(&chain, &decoded), decoded.len()) == Ok(decoded), "{chain}");
    }
}

#[test]
fn closing_checksums_need_no_scratch_and_catch_a_flipped_bit() {
    let chain = Chain::new(["zstd", "crc32", "crc32c"].map(|id| codec(&json!({"id": id}), "|u1")).into());
    assert_eq!((chain.decode_scratch(1000), chain.encode_scratch(1000)), (0, 0));
    let mut encoded = encode(&chain, &noise(1000));
    encoded[500] ^= 1;
    assert!(decode(&chain, &encoded, 1000).unwrap_err().contains("crc32c data (the checksum does not match)"));
}

#[test]
fn gzip_members_follow_one_another() {
    let chain = Chain::new(vec![Codec::Gzip { level: 5 }]);
    let members = [encode(&chain, b"first"), encode(&chain, b"last"), vec![0; 4]].concat();
    assert_eq!(decode(&chain, &members, 9).unwrap(), b"firstlast");
}

#[test]
fn metadata_survives_both_formats() {
    for Fixture { codec: original, mut config, dtype, .. } in fixtures() {
        let v2 = original.to_v2().unwrap();
        assert_eq!(codec(&v2, &dtype), original);
        // Only what restates a default may be dropped.
        config.as_object_mut().unwrap().retain(|name, value| match name.as_str() {
            "checksum" => *value == true,
            "location" => v2.get(name).is_some(),
            _ => true,
        });
        assert_eq!(v2, config);
        let Some(v3) = original.to_v3() else { continue };
        let settings = v3["configuration"].as_object().cloned().unwrap_or_default();
        let again = Codec::parse(v3["name"].as_str().unwrap(), &settings, &dtype).unwrap().unwrap();
        assert!(again == original || config["shuffle"] == -1, "{v3}");
    }
}

#[test]
fn v3_has_its_own_names_for_its_own_codecs() {
    let v3 = |config, dtype| codec(&config, dtype).to_v3().unwrap();
    let blosc = json!({"typesize": 12, "cname": "lz4", "clevel": 5, "shuffle": "shuffle", "blocksize": 0});
    assert_eq!(v3(json!({"id": "blosc", "shuffle": -1}), "<U3"), json!({"name": "blosc", "configuration": blosc}));
    assert_eq!(v3(json!({"id": "zstd", "level": "4"}), "|O")["configuration"], json!({"level": 4, "checksum": false}));
    assert_eq!(v3(json!({"id": "numcodecs.crc32c"}), "|O"), json!({"name": "crc32c"}));
    assert_eq!(v3(json!({"id": "zlib"}), "|O")["name"], "numcodecs.zlib");
}

#[test]
fn a_bad_setting_is_named() {
    assert_eq!(parse(&json!({"id": "zfpy"}), "<f4"), Ok(None));
    for (config, named) in [
        (json!({"id": "blosc", "cname": "lzo"}), "lzo"),
        (json!({"id": "blosc", "clevel": 10}), "'clevel' is 10"),
        (json!({"id": "crc32", "location": "middle"}), "middle"),
        (json!({"id": "delta", "dtype": "<f4"}), "<f4"),
        (json!({"id": "delta", "dtype": "<i4", "astype": "|i1"}), "as |i1"),
        (json!({"id": "lzma", "format": 3}), "'filters'"),
        (json!({"id": "pcodec"}), ">f4"),
    ] {
        let message = parse(&config, ">f4").unwrap_err();
        assert!(message.contains(named), "{message}");
    }
}
