"""A loopback stand-in for NI's gRPC device server, so that NI's own package runs unchanged."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from pimae.core.errors import import_extra

Answer = dict[str, Any] | None


class Refusal(Exception):
    """One of NI's error codes, and its meaning."""

    def __init__(self, code: int, meaning: str) -> None:
        super().__init__(meaning)
        self.code = code


@contextmanager
def serving_daqmx(answer: Callable[[str, Any], Answer]) -> Iterator[str]:
    """`answer` gets each call's name and request, and gives the fields of the reply."""
    grpc = import_extra("grpc", "emulating an NI card")
    import_extra("nidaqmx", "emulating an NI card")
    messages = import_extra("nidaqmx._stubs.nidaqmx_pb2", "emulating an NI card")

    def handler(method: Any) -> Any:
        request_type = getattr(messages, method.input_type.name)
        reply_type = getattr(messages, method.output_type.name)

        def call(request: Any, context: Any) -> Any:
            try:
                return reply_type(**answer(method.name, request) or {})
            except Refusal as refusal:
                context.set_trailing_metadata([("ni-error", str(refusal.code))])
                context.abort(grpc.StatusCode.UNKNOWN, str(refusal))

        return grpc.unary_unary_rpc_method_handler(
            call, request_type.FromString, reply_type.SerializeToString
        )

    service = messages.DESCRIPTOR.services_by_name["NiDAQmx"]
    calls = grpc.method_handlers_generic_handler(
        service.full_name, {method.name: handler(method) for method in service.methods}
    )
    with ThreadPoolExecutor(1, "pimae-emulator") as one_at_a_time:
        server = grpc.server(
            one_at_a_time, [calls], options=[("grpc.max_receive_message_length", -1)]
        )
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(0).wait()
