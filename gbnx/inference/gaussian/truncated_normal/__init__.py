"""Normal distributions truncated to intervals: probabilities, moments and draws."""
