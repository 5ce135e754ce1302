"""Write a model folder as a GGUF file, at a precision."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing
from vocabx.config.format import FORMAT
from vocabx.model.classes import load_whole
from vocabx.model.generation import judged_temperature
from vocabx.model.load import eos_token_ids
from vocabx.model.weights import weights_folder
from vocabx.serving.engines.programs import find_quantiser
from vocabx.serving.gguf.architectures import add_shape, architecture_of, tensors_of
from vocabx.serving.gguf.families import Tensors
from vocabx.serving.gguf.tokens import add_tokenizer, takes_text
from vocabx.serving.support import require_servable
from vocabx.tokenizer.codec import Codec

TYPES = gguf.GGMLQuantizationType
K_QUANTS = ("q6_k", "q5_k_m", "q4_k_m")
IDS_ONLY_SUFFIX = ".ids-only.gguf"
TOKEN_TABLES = ("token_embd.weight", "output.weight")
# llama.cpp multiplies by these outside its quantised kernels.
UNQUANTISED: tuple[str, ...] = ("ffn_gate_inp.weight", "position_embd.weight", "ssm_a", "ssm_d", "ssm_norm.weight")
UNQUANTISED += ("ssm_conv1d.weight", "shortconv.conv.weight")


def export(model: Path, precision: str, folder: Path, server: str | None = None, name: str | None = None) -> Path:
    """Write `model` into `folder`, under `name` or its own. That ends `.ids-only.gguf` if llama.cpp cannot tokenize.

    The k-quants are made by llama.cpp's own program, which is looked for beside its `server` and on PATH.
    """
    whole = weights_folder(os.fspath(model))
    codec = Codec(whole)
    require_servable(whole, str(model), "llama.cpp", untied=False)
    quantiser = find_quantiser(server) if precision in K_QUANTS else None
    network = load_whole(whole)
    config = network.config.get_text_config()
    suffix = ".gguf" if takes_text(codec) else IDS_ONLY_SUFFIX
    target = folder / f"{name or model.resolve().name}.{precision}{suffix}"
    with replacing(target) as temporary:
        written = temporary.with_suffix(".f16") if quantiser else temporary
        architecture = gguf.MODEL_ARCH_NAMES[architecture_of(config).kind]
        with writing(written, architecture, tensors_of(network), "f16" if quantiser else precision) as writer:
            writer.add_name(target.stem)
            add_shape(writer, config)
            add_tokenizer(writer, codec, config.vocab_size, eos_token_ids(network))
            _add_sampling(writer, judged_temperature(whole))
        if quantiser:
            run = subprocess.run([quantiser, written, temporary, precision], capture_output=True, check=False)
            if run.returncode:
                raise VocabxError(f"llama-quantize failed: {run.stderr[-300:].decode(errors='replace').strip()}")
    return target


def _add_sampling(writer: gguf.GGUFWriter, temperature: float) -> None:
    """What llama.cpp does for a client that does not say. Its own defaults sample, and cut off the tail."""
    writer.add_sampling_temp(temperature)
    writer.add_sampling_top_k(0)
    writer.add_sampling_top_p(1.0)
    writer.add_sampling_min_p(0.0)


@contextmanager
def writing(file: Path, architecture: str, tensors: Tensors, precision: str) -> Iterator[gguf.GGUFWriter]:
    """The block adds the metadata."""
    writer = gguf.GGUFWriter(file, architecture, use_temp_file=True)
    writer.add_uint32("vocabx.format", FORMAT)
    writer.add_file_type(getattr(gguf.LlamaFileType, f"MOSTLY_{precision.upper()}"))
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    yield writer
    for name, tensor in tensors:
        kind = _stored_as(name, tuple(tensor.shape), getattr(TYPES, precision.upper()))
        writer.add_tensor(name, gguf.quantize(tensor.float().contiguous().numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _stored_as(name: str, shape: tuple[int, ...], wanted: gguf.GGMLQuantizationType) -> gguf.GGMLQuantizationType:
    if len(shape) == 1 or name.endswith(UNQUANTISED):
        return TYPES.F32
    if shape[-1] % gguf.GGML_QUANT_SIZES[wanted][0]:
        return TYPES.F16
    return TYPES.Q8_0 if wanted == TYPES.Q4_0 and name in TOKEN_TABLES else wanted  # llama.cpp spares them too
