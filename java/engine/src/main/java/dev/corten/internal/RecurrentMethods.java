package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;
import ai.djl.nn.recurrent.RNN;

import java.util.Arrays;

/** The recurrent layers of {@link NDArrayEx}. */
interface RecurrentMethods extends NDArrayEx {

    /** In the order of the native library's codes. */
    enum Cell {
        RELU,
        TANH,
        GRU,
        LSTM;

        NDList run(
                NDArray input,
                NDList states,
                NDList params,
                boolean biases,
                int layers,
                double dropout,
                boolean bidirectional,
                boolean batchFirst) {
            int firstParam = 1 + states.size();
            return Calls.list(
                    h ->
                            Native.recurrent(
                                    ordinal(),
                                    h[0],
                                    Arrays.copyOfRange(h, 1, firstParam),
                                    Arrays.copyOfRange(h, firstParam, h.length),
                                    biases,
                                    layers,
                                    dropout,
                                    bidirectional,
                                    batchFirst),
                    Calls.join(input, new NDList(states).addAll(params)));
        }
    }

    @Override
    default NDList rnn(
            NDArray input,
            NDArray state,
            NDList params,
            boolean biases,
            int layers,
            RNN.Activation activation,
            double dropRate,
            boolean training,
            boolean bidirectional,
            boolean batchFirst) {
        Cell cell = activation == RNN.Activation.RELU ? Cell.RELU : Cell.TANH;
        return cell.run(
                input,
                new NDList(state),
                params,
                biases,
                layers,
                training ? dropRate : 0,
                bidirectional,
                batchFirst);
    }

    @Override
    default NDList gru(
            NDArray input,
            NDArray state,
            NDList params,
            boolean biases,
            int layers,
            double dropRate,
            boolean training,
            boolean bidirectional,
            boolean batchFirst) {
        return Cell.GRU.run(
                input,
                new NDList(state),
                params,
                biases,
                layers,
                training ? dropRate : 0,
                bidirectional,
                batchFirst);
    }

    @Override
    default NDList lstm(
            NDArray input,
            NDList states,
            NDList params,
            boolean biases,
            int layers,
            double dropRate,
            boolean training,
            boolean bidirectional,
            boolean batchFirst) {
        return Cell.LSTM.run(
                input,
                states,
                params,
                biases,
                layers,
                training ? dropRate : 0,
                bidirectional,
                batchFirst);
    }
}
