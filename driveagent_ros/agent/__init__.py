"""The vision-language agent: prompt, grammar, reasoning loop and model."""
