//! Reads a request's body within limits on its size and its duration, and bounds the memory of all requests.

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

/// The memory for decoded objects, which a request keeps while it waits for the API server. Ordinary Pods have
/// this much to themselves, and so do all other requests together.
const DECODED_KIB: u32 = 32 << 10;

/// The estimated size of one decoded JSON object, such as a container, and of any other value.
const BYTES_PER_OBJECT: usize = 1024;
const BYTES_PER_VALUE: usize = 64;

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
    decoded_pods: Semaphore,
    decoded_others: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            small: Semaphore::new(SMALL_BODIES_KIB),
            large: Semaphore::new(LARGE_BODIES_KIB),
            decoded_pods: Semaphore::new(DECODED_KIB as usize),
            decoded_others: Semaphore::new(DECODED_KIB as usize),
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

    /// Waits until there is memory to decode objects of this size. Dropping the permit returns it.
    pub async fn reserve_decoded(
        &self,
        size: DecodedSize,
        is_ordinary_pod: bool,
    ) -> Option<SemaphorePermit<'_>> {
        let pool = if is_ordinary_pod {
            &self.decoded_pods
        } else {
            &self.decoded_others
        };
        // No request takes more than half, so that one that waits for the API server does not block the rest.
        // Acquiring cannot fail, since nothing closes the semaphore.
        pool.acquire_many(size.kib.min(DECODED_KIB / 2)).await.ok()
    }
}

/// An estimate of the memory that a body's objects take once decoded.
#[derive(Clone, Copy)]
pub struct DecodedSize {
    kib: u32,
}

impl DecodedSize {
    pub fn of(body: &[u8]) -> Self {
        let Counts { values, objects } = Counts::of(body);
        let bytes = body.len() + values * BYTES_PER_VALUE + objects * BYTES_PER_OBJECT;
        Self {
            kib: u32::try_from(bytes.div_ceil(1024)).unwrap_or(u32::MAX),
        }
    }

    /// Whether it is at most 1 MiB, as nearly every Pod is.
    pub fn is_small(self) -> bool {
        self.kib <= 1024
    }
}

/// Whether decoding this JSON could take more memory than a request may have.
pub fn has_too_many_values(json: &str) -> bool {
    json.len() >= 2 * MAX_VALUES && Counts::of(json.as_bytes()).values > MAX_VALUES
}

/// How many values a JSON text has, and how many of them are objects.
#[derive(Default)]
struct Counts {
    values: usize,
    objects: usize,
}

impl Counts {
    fn of(json: &[u8]) -> Self {
        let mut counts = Self::default();
        let (mut is_in_string, mut is_escaped) = (false, false);
        for byte in json {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = true,
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => {}
                b',' | b'[' => counts.values += 1,
                b'{' => counts.objects += 1,
                _ => {}
            }
        }
        counts
    }
}
