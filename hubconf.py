"""Entry points for `torch.hub.load`. Depth Anything V2's own repository has none."""

dependencies = ["torch", "transformers", "cv2", "scipy"]


def depth_anything_v2(checkpoint: str | None = None, metric: bool = False, device: str = "auto") -> object:
    """Depth Anything V2 as a module whose `estimate(rgb)` gives a map of the picture's size.

    `checkpoint` is a hub name or a folder in transformers' format. Left out, it is the Small model:
    the relative one, or with `metric` the outdoor one, which gives metres.
    """
    from driveagent_ros.tools.depth_anything import DepthAnything

    small = f"depth-anything/Depth-Anything-V2-{'Metric-Outdoor-' if metric else ''}Small-hf"
    model = DepthAnything(checkpoint or small, device)
    if metric and not model.metric:
        raise ValueError(f"{checkpoint} gives relative depth, not metres.")
    return model
