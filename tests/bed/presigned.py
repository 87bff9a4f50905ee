"""The query of a ResponseURL, which CloudFormation presigns for S3 when it makes the request."""

import secrets
from datetime import UTC, datetime
from urllib.parse import urlencode

from bed.state import Bed


def response_query(made: datetime | None = None) -> str:
    date = (made or datetime.now(UTC)).strftime("%Y%m%dT%H%M%SZ")
    return urlencode(
        {
            "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
            "X-Amz-Date": date,
            "X-Amz-SignedHeaders": "host",
            "X-Amz-Expires": 7200,
            "X-Amz-Credential": f"cloudformation/{date[:8]}/{Bed.region}/s3/aws4_request",
            "X-Amz-Signature": secrets.token_hex(32),
        }
    )
