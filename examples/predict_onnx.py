import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

model = onnxruntime.InferenceSession(sys.argv[1])
about = {name: json.loads(value) for name, value in model.get_modelmeta().custom_metadata_map.items()}
frames = [ImageOps.exif_transpose(Image.open(path)).convert("RGB").resize(about["size"][::-1]) for path in sys.argv[2:]]
probabilities, embedding = model.run(None, {"before": np.array(frames[0])[None], "after": np.array(frames[1])[None]})
print(about["actions"][probabilities.argmax()], probabilities.max())
