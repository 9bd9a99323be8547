//! Zstandard, in one call from buffer to buffer: so it needs no window, whatever a frame asks for.

use zstd_safe::zstd_sys::{ZSTD_ErrorCode, ZSTD_estimateCCtxSize_usingCParams, ZSTD_getCParams};
use zstd_safe::{CParameter, ErrorCode, ResetDirective};

use super::kept;
use super::output::{Failure, Written};

pub const LEVELS: std::ops::RangeInclusive<i64> = -131_072..=22;
pub const DECODE_WORKSPACE: u64 = 192 << 10;

/// Takes any number of frames, with or without their content size.
pub fn decode(input: &[u8], output: &mut [u8]) -> Written {
    kept::with_zstd_decoder(|decoder| decoder.decompress(output, input).map_err(failure))
}

pub fn encode(level: i32, checksum: bool, input: &[u8], output: &mut [u8]) -> Written {
    kept::with_zstd_encoder(|encoder| {
        encoder.reset(ResetDirective::SessionAndParameters).map_err(failure)?;
        encoder.set_parameter(CParameter::CompressionLevel(level)).map_err(failure)?;
        encoder.set_parameter(CParameter::ChecksumFlag(checksum)).map_err(failure)?;
        encoder.compress2(output, input).map_err(failure)
    })
}

pub fn encode_workspace(level: i32, len: u64) -> u64 {
    // zstd has a table of parameters for each class of size, and a shorter input can draw a hungrier one.
    let estimates = [16 << 10, 128 << 10, 256 << 10, len].map(|class| {
        // SAFETY: both functions only do arithmetic on plain values, and clamp the level.
        unsafe { ZSTD_estimateCCtxSize_usingCParams(ZSTD_getCParams(level, len.min(class).max(1), 0)) }
    });
    estimates.into_iter().fold(0, usize::max) as u64 + (64 << 10)
}

fn failure(code: ErrorCode) -> Failure {
    if zstd_safe::is_error_kind(code, ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall) {
        Failure::Overflow
    } else {
        Failure::invalid(zstd_safe::get_error_name(code).to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contexts_stay_within_their_bounds() {
        let input: Vec<u8> = (0..600_000u32).map(|i| (i / 7 % 251) as u8).collect();
        let mut output = vec![0; input.len()];
        for level in [-5, 0, 1, 5, 9, 13, 19, 22] {
            for len in [0, 100, 20_000, 200_000, input.len()] {
                let mut encoder = zstd_safe::CCtx::create();
                encoder.compress(&mut output[..], &input[..len], level).unwrap();
                assert!(encoder.sizeof() as u64 <= encode_workspace(level, len as u64), "level {level}, {len} bytes");
            }
        }
        assert!(zstd_safe::DCtx::create().sizeof() as u64 <= DECODE_WORKSPACE);
    }

    #[test]
    fn frames_follow_one_another_with_or_without_a_size() {
        let (mut frames, mut output) = ([0; 200], [0; 9]);
        let mut encoder = zstd_safe::CCtx::create();
        encoder.set_parameter(CParameter::ContentSizeFlag(false)).unwrap();
        let mut len = encoder.compress2(&mut frames[..], b"first").unwrap();
        len += encode(3, true, b"last", &mut frames[len..]).unwrap();
        assert_eq!(decode(&frames[..len], &mut output), Ok(9));
        assert_eq!(&output, b"firstlast");
        assert_eq!(decode(&frames[..len], &mut output[..4]), Err(Failure::Overflow));
    }
}
