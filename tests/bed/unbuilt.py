"""The bootstrap of a function that was not built, so that work on one function need not build them all.

It lets the provider stack itself deploy, and fails everything else with the remedy.
"""

import http.client
import json
import os
from urllib.parse import urlsplit


def send(method: str, url: str, body: object = None) -> http.client.HTTPResponse:
    target = urlsplit(url)
    connection = http.client.HTTPConnection(target.netloc)
    connection.request(method, url.partition(target.netloc)[2], None if body is None else json.dumps(body))
    return connection.getresponse()


def main() -> None:
    api = f"http://{os.environ['AWS_LAMBDA_RUNTIME_API']}/2018-06-01/runtime/invocation"
    problem = f"{os.environ['AWS_LAMBDA_FUNCTION_NAME']} was not built; run `make build`"
    while True:
        invocation = send("GET", f"{api}/next")
        event = json.load(invocation)
        if "ResponseURL" in event:
            harmless = event["ResourceType"] == "Custom::EmptyBucket" or event["RequestType"] == "Delete"
            answer = {"Status": "SUCCESS" if harmless else "FAILED", "Reason": problem, "PhysicalResourceId": "unbuilt"}
            send("PUT", event["ResponseURL"], answer)
        error = {"errorType": "NotBuilt", "errorMessage": problem}
        send("POST", f"{api}/{invocation.getheader('Lambda-Runtime-Aws-Request-Id')}/error", error)


if __name__ == "__main__":
    main()
