"""The docstring sections that MLPClassifier and MLPRegressor share."""

import inspect

_PARAMETERS = """\
hidden_layer_sizes : int or sequence of int, default=(100,)
    The number of units in each hidden layer.
activation : str, Activation or list of them, default="relu"
    "identity", "logistic" (or "sigmoid"), "tanh", "relu", "leaky_relu", "elu", "selu", "gelu",
    "silu", "softplus", "sine" or your own; a list gives one for each hidden layer.
solver : {"adam", "sgd", "lbfgs", "adamw", "rmsprop"}, default="adam"
    "lbfgs" uses all rows in each iteration, and suits small data. The others use mini-batches.
alpha : float, default=0.0001
    The L2 penalty is alpha/2 times the sum of squared weights, divided by the batch size.
batch_size : int or "auto", default="auto"
    The number of rows in each step; "auto" is 200.
learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
    For "sgd" only. "invscaling" divides the rate by ``(t_ + 1) ** power_t``. "adaptive" divides
    it by 5 where training would otherwise stop.
learning_rate_init : float, default=0.001
    The learning rate.
power_t : float, default=0.5
    The exponent of "invscaling".
max_iter : int, default=200
    The maximum number of epochs; for "lbfgs", iterations.
shuffle : bool, default=True
    Whether each epoch uses a new order of the rows.
random_state : int, RandomState or None, default=None
    Determines the initial weights, the validation split, the shuffling and the dropout.
tol : float, default=1e-4
    The minimum improvement of the loss or score; for "lbfgs", the gradient at which to stop.
verbose : bool, default=False
    Whether to print each epoch's loss.
warm_start : bool, default=False
    Whether ``fit`` continues from the current weights, with a new optimizer.
momentum : float, default=0.9
    The momentum of "sgd".
nesterovs_momentum : bool, default=True
    Whether to use Nesterov's momentum.
early_stopping : bool, default=False
    Whether to stop when the validation score stops improving, and restore the best weights.
validation_fraction : float, default=0.1
    The fraction of rows held out for ``early_stopping``, unless ``fit`` is given ``X_val``.
beta_1 : float, default=0.9
    The decay rate of Adam's first moment.
beta_2 : float, default=0.999
    The decay rate of Adam's second moment.
epsilon : float, default=1e-8
    Added to the square root of the second moment, in Adam and RMSprop.
n_iter_no_change : int, default=10
    Training stops after more than this many consecutive epochs without improvement.
max_fun : int, default=15000
    The maximum number of loss evaluations of "lbfgs".
dropout : float or list of float, default=0.0
    The fraction of hidden units dropped in training; a list gives one for each hidden layer.
residual : bool, default=False
    Whether each hidden layer with equal input and output widths has a skip connection.
normalization : {None, "layer", "rms"}, default=None
    Normalizes each hidden layer before its activation. The learned scales and shifts are
    ``network_.scales`` and ``network_.shifts``.
weight_decay : float or None, default=None
    Decoupled weight decay. None is 0.01 for "adamw" and 0 otherwise.
schedule : str or Schedule, default="constant"
    A factor on the rate over ``max_iter`` epochs: "linear", "cosine", "exponential" or "steps".
scoring : {None, "loss"}, default=None
    The validation score: that of ``score``, or minus the loss.
precision : {None, 'float32', 'mixed', 'bfloat16'}, default=None
    None follows the dtype of X. The others give a float32 network; 'mixed' and 'bfloat16' also
    round the operands of large training matmuls to 16 bits, where the processor supports that.
n_threads : int or None, default=None
    The maximum number of threads. The results do not depend on it.
device : str or torch.device, default="cpu"
    "cuda" or "cuda:N" trains and predicts on a GPU, through PyTorch."""

_ATTRIBUTES = """\
coefs_ : list of ndarray
    Each layer's weights, (inputs, outputs).
intercepts_ : list of ndarray
    Each layer's biases.
network_ : Network
    The network that holds those two lists.
loss_ : float
    The last epoch's loss, with the penalty.
loss_curve_ : list of float
    The loss of each epoch.
best_loss_ : float or None
    The minimum of ``loss_curve_``; None with early stopping.
validation_scores_ : list of float or None
    Each epoch's validation score.
best_validation_score_ : float or None
    The maximum validation score in the last ``fit``.
n_iter_ : int
    The number of epochs in the last call.
t_ : int
    The number of rows seen in all epochs.
n_layers_ : int
    The number of layers, including the input.
n_outputs_ : int
    The number of output units.
out_activation_ : str
    "softmax", "logistic", "exp" or "identity".
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of str
    Their names, if X had any."""


def fill_docstring[T: type](cls: T) -> T:
    """Replace ``{parameters}`` and ``{attributes}`` in the docstring of ``cls``."""
    text = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = text.format(parameters=_PARAMETERS, attributes=_ATTRIBUTES)
    return cls
