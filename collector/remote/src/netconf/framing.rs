//! How NETCONF's messages are set apart on SSH (RFC 6242).

use std::io::{Error, ErrorKind, Result};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

const END: &str = "]]>]]>";
const MAX_MESSAGE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Framing {
    /// For the greeting, and for NETCONF 1.0.
    EndMarker,
    Chunked,
}

impl Framing {
    pub(super) fn frame(self, message: &str) -> String {
        match self {
            Self::EndMarker => format!("{message}{END}"),
            Self::Chunked => format!("\n#{}\n{message}\n##\n", message.len()),
        }
    }

    pub(crate) async fn read(self, stream: impl AsyncBufRead + Unpin) -> Result<String> {
        let (mut stream, mut message) = (stream.take(MAX_MESSAGE_BYTES), Vec::new());
        let is_whole = match self {
            Self::EndMarker => read_to_marker(&mut stream, &mut message).await?,
            Self::Chunked => read_chunks(&mut stream, &mut message).await?,
        };
        match (is_whole, stream.limit()) {
            (true, _) => Ok(String::from_utf8_lossy(&message).into_owned()),
            (_, 0) => {
                Err(Error::other(format!("an answer may have at most {MAX_MESSAGE_BYTES} bytes")))
            }
            _ => Err(Error::new(ErrorKind::UnexpectedEof, "the session ended")),
        }
    }
}

/// False, if the stream ends first.
async fn read_to_marker(
    stream: &mut (impl AsyncBufRead + Unpin),
    message: &mut Vec<u8>,
) -> Result<bool> {
    while !message.ends_with(END.as_bytes()) {
        if stream.read_until(b'>', message).await? == 0 {
            return Ok(false);
        }
    }
    message.truncate(message.len() - END.len());
    Ok(true)
}

async fn read_chunks(
    stream: &mut (impl AsyncBufRead + Unpin),
    message: &mut Vec<u8>,
) -> Result<bool> {
    loop {
        let mut header = String::new();
        if stream.read_line(&mut header).await? == 0 {
            return Ok(false);
        }
        let length = match header.trim() {
            "" => continue,
            "##" => return Ok(true),
            header => header.strip_prefix('#').and_then(|length| length.parse().ok()),
        };
        let length = length.ok_or_else(|| Error::other("a chunk has no length"))?;
        stream.take(length).read_to_end(message).await?;
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{BufReader, repeat};

    use super::*;

    #[tokio::test]
    async fn a_message_is_read_whole_and_no_further() {
        let mut chunks = &b"\n#4\n<a>\n\n#7\n##\n</a>\n##\n\n#9\n<b"[..];
        assert_eq!(Framing::Chunked.read(&mut chunks).await.unwrap(), "<a>\n##\n</a>");
        assert!(Framing::Chunked.read(&mut chunks).await.is_err());
        let mut marked = &b"<a>]]></a>]]>]]>\n<b/>]]>"[..];
        assert_eq!(Framing::EndMarker.read(&mut marked).await.unwrap(), "<a>]]></a>");
        assert!(Framing::EndMarker.read(&mut marked).await.is_err());
        let endless = Framing::EndMarker.read(BufReader::new(repeat(b'x'))).await;
        assert!(endless.unwrap_err().to_string().contains("at most"));
    }
}
