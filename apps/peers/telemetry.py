"""OpenVINO reports its own import, and NNCF each compression, unless they are told not to beforehand."""

OPENVINO_OPT_OUT = {
    "OPENVINO_TELEMETRY_OPTOUT": "1",  # read by openvino-telemetry, whatever the consent file says
    "NNCF_CI": "1",  # NNCF then uses a stub in place of the sender
}
