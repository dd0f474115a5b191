//! Reads a request's body within limits on its size, on its duration, and on the memory of all bodies.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use futures::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

/// The API server takes objects of 3 MiB, and a review can hold two.
const MAX_BYTES: usize = 7 << 20;

/// The size limit of a small body, which nearly every review is. Small bodies have their own memory budget,
/// so they never wait behind a large one.
pub const SMALL: usize = 128 << 10;
const SMALL_BODIES_KIB: usize = 8 << 10;
const LARGE_BODIES_KIB: usize = 8 << 10;

/// The timeout for acquiring memory from the budget and receiving the body.
const DEADLINE: Duration = Duration::from_millis(1500);

/// The most JSON values in an object that is decoded. A value's text can be as short as `{},`, and it decodes
/// to a far larger structure.
pub const MAX_VALUES: usize = 100_000;

type Refusal = (StatusCode, &'static str);

const TOO_LARGE: Refusal = (
    StatusCode::PAYLOAD_TOO_LARGE,
    "the body is larger than 7 MiB\n",
);
const BUSY: Refusal = (
    StatusCode::SERVICE_UNAVAILABLE,
    "too many requests are in progress\n",
);
const TOO_SLOW: Refusal = (
    StatusCode::REQUEST_TIMEOUT,
    "the body did not arrive in time\n",
);
const CUT_SHORT: Refusal = (StatusCode::BAD_REQUEST, "the body was cut short\n");

pub struct Budget {
    small: Semaphore,
    large: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            small: Semaphore::new(SMALL_BODIES_KIB),
            large: Semaphore::new(LARGE_BODIES_KIB),
        }
    }
}

impl Budget {
    /// Reads a whole body. Dropping the permit returns the body's memory to the budget.
    pub async fn read(&self, body: Body) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let deadline = Instant::now() + DEADLINE;
        let length = match body.size_hint().exact() {
            Some(length) => usize::try_from(length).unwrap_or(usize::MAX),
            None => MAX_BYTES,
        };
        let mut chunks = body.into_data_stream();
        if length > MAX_BYTES {
            // Drain the body, or a client that is still sending would get a reset instead of the 413.
            _ = timeout_at(deadline, chunks.count()).await;
            return Err(TOO_LARGE);
        }
        let pool = if length <= SMALL {
            &self.small
        } else {
            &self.large
        };
        let kib = u32::try_from(length.div_ceil(1024)).unwrap_or(u32::MAX);
        let Ok(Ok(permit)) = timeout_at(deadline, pool.acquire_many(kib)).await else {
            return Err(BUSY);
        };

        let mut bytes = Vec::with_capacity(length);
        while let Some(chunk) = timeout_at(deadline, chunks.next())
            .await
            .map_err(|_| TOO_SLOW)?
        {
            let chunk = chunk.map_err(|_| CUT_SHORT)?;
            if bytes.len() + chunk.len() > MAX_BYTES {
                return Err(TOO_LARGE);
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, permit))
    }
}

/// Whether decoding this JSON could take more memory than a request may have.
pub fn has_too_many_values(json: &str) -> bool {
    if json.len() < 2 * MAX_VALUES {
        return false;
    }
    let (mut values, mut is_in_string, mut is_escaped) = (0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' if !is_in_string => values += 1,
            _ => {}
        }
    }
    values > MAX_VALUES
}
