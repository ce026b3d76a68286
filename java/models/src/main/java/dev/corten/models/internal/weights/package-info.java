/** How a block holds, multiplies, casts and reloads weights at each precision. */
package dev.corten.models.internal.weights;
