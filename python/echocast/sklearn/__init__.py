"""Echo state networks as scikit-learn estimators. They need the `sklearn` extra."""

from echocast._base import extras

extras.require("sklearn", "sklearn")

from echocast.sklearn._classifier import ESNClassifier  # noqa: E402
from echocast.sklearn._regressor import ESNRegressor  # noqa: E402

__all__ = ["ESNClassifier", "ESNRegressor"]

# Pickles name these by their public place, so that they can move.
ESNClassifier.__module__ = ESNRegressor.__module__ = __name__
