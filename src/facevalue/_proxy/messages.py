from facevalue._protocol.messages import Id, encode, error, id_in, loose, params_of

__all__ = ["Id", "encode", "error", "id_in", "loose", "params_of"]
